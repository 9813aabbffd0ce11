/* A benchmark that sorts the same numbers repeatedly, and reports each wrong result through libbeamrig.
 *
 *     cc sort.c $(pkg-config --cflags --libs beamrig) -o sort && ./sort 100
 *
 * The argument is the number of iterations. Without it, the program runs until it is stopped. */
#include <beamrig.h>
#include <stdlib.h>

enum { VALUE_COUNT = 1 << 16 };
static unsigned golden[VALUE_COUNT], output[VALUE_COUNT];

static int compare_values(const void *a, const void *b)
{
    unsigned left = *(const unsigned *)a, right = *(const unsigned *)b;
    return (left > right) - (left < right);
}

static void generate_and_sort(unsigned *values)
{
    for (unsigned i = 0; i < VALUE_COUNT; i++)
        values[i] = i * 2654435761U; /* A multiplicative hash, which shuffles the order. */
    qsort(values, VALUE_COUNT, sizeof *values, compare_values);
}

int main(int argc, char **argv)
{
    long iteration_count = argc > 1 ? strtol(argv[1], NULL, 10) : -1;
    struct beamrig *rig = beamrig_open("algorithm=qsort size=65536");
    generate_and_sort(golden);
    for (long iteration = 0; iteration != iteration_count; iteration++) {
        beamrig_begin_iteration(rig);
        generate_and_sort(output);
        beamrig_end_iteration(rig);

        size_t wrong_count = 0;
        for (size_t i = 0; i < VALUE_COUNT; i++)
            wrong_count += output[i] != golden[i];
        if (wrong_count) {
            beamrig_sdc(rig, BEAMRIG_UNJUDGED, wrong_count, "the output differs from the golden one", output,
                        sizeof output);
            generate_and_sort(golden); /* The upset may have been in the golden output. */
        }
    }
    beamrig_close(rig);
    return 0;
}
