#include <stdlib.h>

#include "session/launcher.h"
#include "support/support.h"

TEST(nodes_are_counted_wherever_the_launcher_is_told_of_them)
{
    assert_int_equal(launcher_count_runs((char *[]){"torchrun", "--nnodes", NULL}), 1);
    assert_int_equal(launcher_count_runs((char *[]){"torchrun", "--nnodes", "1:4", NULL}), 4);
    assert_int_equal(launcher_count_runs((char *[]){"accelerate", "--num-machines=3", NULL}), 3);
    assert_int_equal(
        launcher_count_runs((char *[]){"sh", "-c", "torchrun --nnodes 2 --master a:9", NULL}), 2);
    setenv("PET_NNODES", "5", 1);
    assert_int_equal(launcher_count_runs((char *[]){"torchrun", NULL}), 5);
}

RUN_TESTS(T(nodes_are_counted_wherever_the_launcher_is_told_of_them))
