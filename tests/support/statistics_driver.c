/* Exposes common/statistics to the Python tests, which compare it with SciPy.
 *   statistics_driver interval SUCCESSES TRIALS CONFIDENCE   prints the two limits
 *   statistics_driver median VALUE...                        prints the median */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/statistics/binomial_interval.h"
#include "common/statistics/median.h"

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    size_t count = argc - 2;
    double *values = memory_allocate_zeroed(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = strtod(argv[2 + i], nullptr);

    if (text_equals(argv[1], "median")) {
        printf("%.17g\n", median_select(values, count));
    } else if (count == 3) {
        struct interval limits = binomial_interval_compute((int64_t)values[0], (int64_t)values[1], values[2]);
        printf("%.17g %.17g\n", limits.low, limits.high);
    }
    free(values);
    return EXIT_SUCCESS;
}
