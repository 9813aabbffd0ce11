/* Simulates a thousand seeded nights in virtual time. Real supervisors run against a model of boards, agents, a power
 * switch and a network.
 *
 * Each fault is injected into a board that is computing. It must produce exactly one DUE, and be recovered by the
 * lowest recovery level that can fix it. Nothing else may produce a DUE, and every board must be computing again within
 * an hour. */
#include "common/base/clock.h"
#include "common/base/random.h"
#include "daemon/supervision/supervisor.h"

#include "tests/unit/unit.h"

#include <assert.h>
#include <signal.h>

static constexpr int NIGHT_COUNT = 1000;
static constexpr int ROUNDS_PER_NIGHT = 12;
static constexpr int BOARD_COUNT = 3;
static constexpr int OUTBOX_CAPACITY = 400;
static constexpr int64_t STEP_US = 250 * MILLISECOND_US;

enum process_state : uint8_t { PROCESS_NONE, PROCESS_LOADING, PROCESS_COMPUTING, PROCESS_HUNG, PROCESS_UNKILLABLE };

struct simulated_board {
    struct supervisor supervisor;

    /* The hardware and the agent. */
    bool is_up, is_connected;
    bool has_new_agent;          /* The daemon has not been told about the current agent yet. */
    bool has_previous_records;   /* The outbox holds spooled records from before the last boot. */
    int64_t boot_time_us;        /* When the board comes up again, or 0 if it stays down. */
    int64_t link_up_time_us;     /* Its network link is down until then. */
    int64_t switch_done_time_us; /* When the power action in progress ends, or 0. */
    struct record outbox[OUTBOX_CAPACITY];
    int outbox_count;

    /* The workload. */
    enum process_state process_state;
    struct progress progress;
    int64_t loaded_time_us;

    /* The injected fault. */
    enum recovery_level required_level; /* Above a restart, every start fails until this level has been applied. */
    bool will_switch_fail;              /* The next power action fails. */
    bool will_boot_fail;                /* The board does not boot until after a power cycle. */

    /* What the database would hold. */
    int due_count, current_run_due_count;
    enum recovery_level recovered_by;
};

static struct simulated_board boards[BOARD_COUNT];
static uint64_t random_state;
static int64_t now_us;

/* Returns a random integer from 0 to `limit` - 1. */
static int draw_integer(int limit)
{
    return (int)(random_next(&random_state) % limit);
}

static void queue_record(struct simulated_board *board, struct record record)
{
    /* A progress record supersedes one that immediately precedes it, which bounds the outbox in a long outage. */
    if (record.type == RECORD_PROGRESS && board->outbox_count > 0 &&
        board->outbox[board->outbox_count - 1].type == RECORD_PROGRESS)
        board->outbox_count--;
    assert(board->outbox_count < OUTBOX_CAPACITY);
    record.time_ns = 1000 * now_us;
    board->outbox[board->outbox_count++] = record;
}

static void exit_workload(struct simulated_board *board, int signal_number, enum kill_reason kill_reason)
{
    board->process_state = PROCESS_NONE;
    struct exited_record exited = {
        .signal_number = signal_number,
        .kill_reason = kill_reason,
        .progress = board->progress,
    };
    queue_record(board, (struct record){RECORD_EXITED, .exited = exited});
}

/* Takes the board down through a recovery action, or through a fault with RECOVERY_LEVEL_NONE. It boots again after
 * `downtime_us`, unless that is 0. */
static void shut_down_board(struct simulated_board *board, enum recovery_level level, int64_t downtime_us)
{
    if (level >= board->required_level)
        board->required_level = RECOVERY_LEVEL_NONE;
    if (board->outbox_count > 0)
        board->has_previous_records = true;
    board->has_new_agent = true;
    board->is_up = false;
    board->is_connected = false;
    board->process_state = PROCESS_NONE;
    board->boot_time_us = downtime_us && !board->will_boot_fail ? now_us + downtime_us : 0;
    if (level == RECOVERY_LEVEL_POWER_CYCLE)
        board->will_boot_fail = false;
}

static void record_outcome(struct simulated_board *board, const struct supervisor_actions *actions)
{
    if (actions->reopens_run) {
        board->due_count -= board->current_run_due_count;
        board->current_run_due_count = 0;
    }
    if (actions->has_recovered)
        board->recovered_by = actions->recovered_by;
    if (actions->ends_run && run_result_is_counted_due(&actions->run_result)) {
        board->due_count++;
        board->current_run_due_count++;
    }
    assert_false(actions->marks_misconfigured);
}

static void execute_command(struct simulated_board *board, const struct supervisor_actions *actions)
{
    enum process_state state = board->process_state;
    if (actions->command == SUPERVISOR_COMMAND_START && state == PROCESS_NONE) {
        board->process_state = PROCESS_LOADING;
        board->progress = (struct progress){};
        board->loaded_time_us = now_us + draw_integer(3) * SECOND_US;
        queue_record(board, (struct record){.type = RECORD_STARTED});
    } else if (actions->command == SUPERVISOR_COMMAND_KILL && state != PROCESS_UNKILLABLE && state != PROCESS_NONE) {
        exit_workload(board, SIGKILL, actions->kill_reason);
    } else if (actions->command == SUPERVISOR_COMMAND_REBOOT) {
        shut_down_board(board, RECOVERY_LEVEL_REBOOT, 15 * SECOND_US);
    }
}

/* Passes one input to the board's supervisor, and applies its actions to the model. */
static void send_input(struct simulated_board *board, struct supervisor_input input)
{
    struct supervisor_actions actions = supervisor_handle_input(&board->supervisor, &input, now_us);
    if (input.type == INPUT_RECORD && input.record->type == RECORD_STARTED)
        board->current_run_due_count = 0;
    record_outcome(board, &actions);
    if (actions.power_action != POWER_ACTION_NONE) {
        assert_int_equal(board->switch_done_time_us, 0);
        board->switch_done_time_us = now_us + 4 * SECOND_US;
        if (actions.power_action == POWER_ACTION_CYCLE && !board->will_switch_fail)
            shut_down_board(board, RECOVERY_LEVEL_POWER_CYCLE, (20 + draw_integer(20)) * SECOND_US);
    }
    if (board->is_connected) /* Otherwise the command is lost. */
        execute_command(board, &actions);
}

static void advance_switch(struct simulated_board *board)
{
    if (!board->switch_done_time_us || now_us < board->switch_done_time_us)
        return;
    bool has_succeeded = !board->will_switch_fail;
    board->switch_done_time_us = 0;
    board->will_switch_fail = false;
    send_input(board, (struct supervisor_input){INPUT_POWER_ACTION_DONE, .has_succeeded = has_succeeded});
}

/* A computing workload finishes one correct iteration, of 1 us, in each step. */
static void advance_workload(struct simulated_board *board)
{
    if (board->process_state == PROCESS_LOADING && now_us >= board->loaded_time_us) {
        board->process_state = PROCESS_COMPUTING;
        if (board->required_level > RECOVERY_LEVEL_RESTART)
            exit_workload(board, SIGSEGV, KILL_REASON_NONE);
    }
    if (board->process_state != PROCESS_COMPUTING)
        return;

    constexpr int64_t iteration_ns = 1000;
    struct progress *progress = &board->progress;
    progress->last_step_ns = 1000 * now_us;
    progress->last_iteration_end_ns = progress->last_step_ns;
    if (!progress->start_ns)
        progress->start_ns = progress->last_step_ns - iteration_ns;
    progress->first_iteration_end_ns = progress->start_ns + iteration_ns;
    progress->iteration_count++;
    progress->step_count++;
    progress->busy_ns += iteration_ns;
    if (!board->is_connected)
        queue_record(board, (struct record){RECORD_PROGRESS, .progress = *progress});
}

/* An input can queue further records, which are delivered in the same call, or can take the board down. */
static void deliver_records(struct simulated_board *board)
{
    for (int i = 0; board->is_connected && i < board->outbox_count; i++)
        send_input(board, (struct supervisor_input){INPUT_RECORD, .record = &board->outbox[i]});
    board->outbox_count = 0;
}

/* An agent with spooled records connects under its predecessor's id, and announces itself after those records. */
static void connect_agent(struct simulated_board *board)
{
    board->is_connected = true;
    if (board->has_previous_records || !board->has_new_agent)
        send_input(board, (struct supervisor_input){INPUT_CONNECTED, .is_same_agent = true});
    deliver_records(board);
    if (board->is_connected && board->has_new_agent) {
        board->has_new_agent = false;
        board->has_previous_records = false;
        send_input(board, (struct supervisor_input){INPUT_CONNECTED, .is_same_agent = false});
    }
}

static void advance_agent(struct simulated_board *board)
{
    if (board->boot_time_us && now_us >= board->boot_time_us)
        board->is_up = true;
    if (now_us < board->link_up_time_us)
        board->is_connected = false;
    else if (board->is_up && !board->is_connected)
        connect_agent(board);

    if (board->is_connected)
        deliver_records(board);
    struct heartbeat_message heartbeat = {.is_running = board->process_state != PROCESS_NONE,
                                          .progress = board->progress};
    if (board->is_connected)
        send_input(board, (struct supervisor_input){INPUT_HEARTBEAT, .heartbeat = &heartbeat});
}

static bool is_board_healthy(const struct simulated_board *board)
{
    return board->is_connected && board->process_state == PROCESS_COMPUTING && board->supervisor.phase == PHASE_READY &&
           supervisor_get_board_state(&board->supervisor) == BOARD_STATE_RUNNING;
}

/* Advances the time by STEP_US. Returns true if every board is healthy afterwards. */
static bool advance_simulation(void)
{
    struct supervisor *supervisors[BOARD_COUNT];
    for (int i = 0; i < BOARD_COUNT; i++)
        supervisors[i] = &boards[i].supervisor;
    now_us += STEP_US;
    supervisor_detect_outage(supervisors, BOARD_COUNT);

    bool are_all_healthy = true;
    for (int i = 0; i < BOARD_COUNT; i++) {
        send_input(&boards[i], (struct supervisor_input){.type = INPUT_TICK});
        advance_switch(&boards[i]);
        advance_workload(&boards[i]);
        advance_agent(&boards[i]);
        are_all_healthy = are_all_healthy && is_board_healthy(&boards[i]);
    }
    return are_all_healthy;
}

/* Replaces each supervisor with one that has only the state that the database holds. */
static void restart_daemon(void)
{
    static const struct supervisor_settings settings = {
        .hang_timeout_us = 2 * SECOND_US,
        .load_timeout_us = 120 * SECOND_US,
        .silence_timeout_us = 5 * SECOND_US,
        .boot_timeout_us = 60 * SECOND_US,
        .outage_timeout_us = 600 * SECOND_US,
        .can_reboot = true,
        .can_power_cycle = true,
        .workload_health = WORKLOAD_PROVEN,
    };
    for (int i = 0; i < BOARD_COUNT; i++) {
        const struct supervisor previous = boards[i].supervisor;
        int64_t last_report_ns = previous.progress.last_iteration_end_ns;
        boards[i].supervisor = (struct supervisor){
            .settings = settings,
            .run_state = previous.run_state,
            .progress = {.last_iteration_end_ns = last_report_ns, .last_step_ns = last_report_ns},
            .escalation.level = previous.escalation.level,
            .is_recovering = previous.is_recovering,
            .has_had_agent = previous.has_had_agent,
        };
        boards[i].is_connected = false;
    }
}

enum fault_symptom : uint8_t { SYMPTOM_CRASH, SYMPTOM_HANG, SYMPTOM_XID_79, SYMPTOM_UNKILLABLE, SYMPTOM_BOARD_DOWN };

static const struct fault {
    enum fault_symptom symptom;
    enum recovery_level required_level;
} faults[] = {
    {SYMPTOM_CRASH, RECOVERY_LEVEL_RESTART},          {SYMPTOM_HANG, RECOVERY_LEVEL_RESTART},
    {SYMPTOM_CRASH, RECOVERY_LEVEL_REBOOT},           {SYMPTOM_CRASH, RECOVERY_LEVEL_POWER_CYCLE},
    {SYMPTOM_XID_79, RECOVERY_LEVEL_POWER_CYCLE},     {SYMPTOM_UNKILLABLE, RECOVERY_LEVEL_POWER_CYCLE},
    {SYMPTOM_BOARD_DOWN, RECOVERY_LEVEL_POWER_CYCLE}, {SYMPTOM_BOARD_DOWN, RECOVERY_LEVEL_POWER_CYCLE},
};

/* Injects a random fault. Returns the recovery level that is expected to fix it. */
static enum recovery_level inject_fault(struct simulated_board *board)
{
    board->recovered_by = RECOVERY_LEVEL_NONE;
    board->will_switch_fail = draw_integer(8) == 0;
    board->will_boot_fail = draw_integer(8) == 0;
    struct fault fault = faults[draw_integer(sizeof faults / sizeof faults[0])];
    board->required_level = fault.required_level;
    switch (fault.symptom) {
    case SYMPTOM_XID_79:
        queue_record(board, (struct record){RECORD_XID, .xid.code = 79});
        [[fallthrough]];
    case SYMPTOM_CRASH:
        exit_workload(board, SIGSEGV, KILL_REASON_NONE);
        break;
    case SYMPTOM_HANG:
        board->process_state = PROCESS_HUNG;
        break;
    case SYMPTOM_UNKILLABLE:
        board->process_state = PROCESS_UNKILLABLE;
        break;
    case SYMPTOM_BOARD_DOWN:
        shut_down_board(board, RECOVERY_LEVEL_NONE, 0);
        break;
    }
    bool will_reboot_fail = fault.required_level == RECOVERY_LEVEL_REBOOT && board->will_boot_fail;
    return will_reboot_fail ? RECOVERY_LEVEL_POWER_CYCLE : fault.required_level;
}

enum disturbance : uint8_t {
    DISTURBANCE_HOST_STALL,
    DISTURBANCE_DAEMON_RESTART,
    DISTURBANCE_ONE_LINK_DOWN,
    DISTURBANCE_ALL_LINKS_DOWN,
};

/* Injects a random failure of the host or of the network, which must produce no DUE. */
static void inject_disturbance(void)
{
    enum disturbance disturbance = (enum disturbance)draw_integer(DISTURBANCE_ALL_LINKS_DOWN + 1);
    struct simulated_board *board = &boards[draw_integer(BOARD_COUNT)];
    switch (disturbance) {
    case DISTURBANCE_HOST_STALL:
        now_us += draw_integer(600) * SECOND_US;
        break;
    case DISTURBANCE_DAEMON_RESTART:
        restart_daemon();
        break;
    case DISTURBANCE_ONE_LINK_DOWN: /* It can last long enough for the board's power to be cycled. */
        board->link_up_time_us = now_us + draw_integer(12) * SECOND_US;
        break;
    case DISTURBANCE_ALL_LINKS_DOWN: { /* One in ten exceeds the outage timeout. */
        int duration_s = draw_integer(10) ? draw_integer(30) : 700;
        for (int i = 0; i < BOARD_COUNT; i++)
            boards[i].link_up_time_us = now_us + duration_s * SECOND_US;
        break;
    }
    }
}

/* Advances until all boards have been healthy for eight consecutive steps, which must take less than an hour. */
static void advance_until_healthy(void)
{
    int healthy_step_count = 0;
    for (int64_t elapsed_us = 0; healthy_step_count < 8; elapsed_us += STEP_US) {
        assert_true(elapsed_us < HOUR_US);
        healthy_step_count = advance_simulation() ? healthy_step_count + 1 : 0;
    }
}

/* Injects either a disturbance, or faults into one or two boards a few seconds apart, and checks the outcome. */
static void simulate_round(int expected_due_counts[BOARD_COUNT])
{
    enum recovery_level expected_levels[BOARD_COUNT] = {};
    int first_index = draw_integer(BOARD_COUNT);
    int fault_count = draw_integer(3);
    now_us += draw_integer(3600) * SECOND_US;
    advance_simulation();
    if (fault_count == 0)
        inject_disturbance();
    for (int i = 0; i < fault_count; i++) {
        int index = (first_index + i) % BOARD_COUNT;
        expected_levels[index] = inject_fault(&boards[index]);
        expected_due_counts[index]++;
        for (int step_count = 4 + draw_integer(20); step_count > 0; step_count--)
            advance_simulation();
    }
    advance_until_healthy();

    for (int i = 0; i < BOARD_COUNT; i++) {
        assert_int_equal(boards[i].due_count, expected_due_counts[i]);
        assert_int_equal(supervisor_get_alert(&boards[i].supervisor), SUPERVISOR_ALERT_NONE);
        if (expected_levels[i] != RECOVERY_LEVEL_NONE)
            assert_int_equal(boards[i].recovered_by, expected_levels[i]);
        boards[i].will_switch_fail = false;
        boards[i].will_boot_fail = false;
    }
}

static void simulate_night(uint64_t seed)
{
    random_state = seed;
    for (int i = 0; i < BOARD_COUNT; i++)
        boards[i] = (struct simulated_board){.is_up = true, .has_new_agent = true};
    restart_daemon();
    advance_until_healthy();
    int expected_due_counts[BOARD_COUNT] = {};
    for (int round = 0; round < ROUNDS_PER_NIGHT; round++)
        simulate_round(expected_due_counts);
}

TEST(each_fault_is_one_due_recovered_by_lowest_sufficient_level)
{
    now_us = 1000 * SECOND_US;
    for (uint64_t seed = 0; seed < NIGHT_COUNT; seed++)
        simulate_night(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_fault_is_one_due_recovered_by_lowest_sufficient_level)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
