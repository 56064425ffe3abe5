#include "formats/curtailment_file.h"

bool curtailments_read(const char *path, double now_s, struct arena *arena,
                       struct curtailments *curtailments, struct warnings *warnings,
                       struct error *error)
{
    (void)now_s, (void)arena, (void)curtailments, (void)warnings;
    return refuse(error, "%s: grid events cannot be read yet", path);
}
