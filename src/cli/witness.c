/* A program of its own, since pidof and killall can find processes by the file that they run. */
#include "session/witness.h"

int main(void)
{
    return witness_main();
}
