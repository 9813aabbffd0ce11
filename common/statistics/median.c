#include "common/statistics/median.h"

/* Hoare's selection algorithm (quickselect). A full sort would dominate each live update of a long campaign. */
double median_select(double *values, size_t count)
{
    if (count == 0)
        return 0;
    ptrdiff_t middle = (ptrdiff_t)count / 2, low = 0, high = (ptrdiff_t)count - 1;
    while (low < high) {
        /* Partition the range: values up to `right` are at most the pivot, and those from `left` on at least. */
        double pivot = values[middle];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                double swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        /* Continue in the partition that contains the middle index. */
        if (right < middle)
            low = left;
        if (middle < left)
            high = right;
    }
    return values[middle];
}
