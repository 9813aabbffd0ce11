/* Tests the estimate of a board's clock offset. */
#include "daemon/storage/timebase.h"

#include "tests/unit/unit.h"

/* One hour of heartbeats from a board whose clock runs 100 ppm slow. The network delay is 0.3 ms for at least every
 * 50th heartbeat, and up to 240 ms for the others. */
TEST(board_clock_ignores_network_delay_and_follows_drift)
{
    constexpr int64_t initial_offset_us = 5 * SECOND_US;
    struct board_clock clock = {};
    for (int64_t index = 0; index < 36000; index++) {
        int64_t elapsed_us = index * 100 * MILLISECOND_US;
        int64_t drift_us = elapsed_us / 10000;
        int64_t delay_us = index % 50 ? 300 + index % 7 * 40000 : 300;
        board_clock_add_sample(&clock, (elapsed_us - drift_us) * 1000, initial_offset_us + elapsed_us + delay_us);
        assert_in_range(clock.offset_us - drift_us, initial_offset_us, initial_offset_us + MILLISECOND_US);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(board_clock_ignores_network_delay_and_follows_drift)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
