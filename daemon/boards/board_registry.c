#include "daemon/boards/board_registry.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "daemon/boards/agent_connection.h"
#include "daemon/boards/agentless.h"

#include <assert.h>

/* Returns 0 if there are no boards. The boards are sorted by id. */
static int64_t get_max_board_id(const struct board_registry *registry)
{
    return registry->board_count ? registry->boards[registry->board_count - 1]->subject.board_id : 0;
}

static void add_board(struct board_registry *registry, const struct stored_board *stored)
{
    struct board *board = board_create(registry->context, stored);
    size_t index = registry->board_count++;
    registry->boards = (struct board **)memory_grow_array((void *)registry->boards, index, sizeof(struct board *));
    registry->supervisors =
        (struct supervisor **)memory_grow_array((void *)registry->supervisors, index, sizeof(struct supervisor *));
    registry->boards[index] = board;
    registry->supervisors[index] = &board->supervisor;
}

bool board_registry_load(struct board_registry *registry, struct db *db, const struct config *config, struct error *err)
{
    assert(registry->board_count == 0);
    db_begin_read(db);
    bool is_compatible = campaign_is_compatible(db, config->simulated);
    struct stored_board_list stored = boards_load_all(db);
    for (size_t i = 0; i < stored.count; i++)
        add_board(registry, &stored.items[i]);
    stored_board_list_free(&stored);

    if (!db_end_transaction(db, err) || !board_registry_check_config(registry, config, err))
        return false;
    if (!is_compatible)
        return fail(err,
                    "the database '%s' holds a %s campaign, which cannot be mixed with a %s one; set `database` to "
                    "another file",
                    config->database_path, config->simulated ? "real" : "simulated",
                    config->simulated ? "simulated" : "real");
    return true;
}

struct board *board_registry_find_board(const struct board_registry *registry, const char *name)
{
    for (size_t i = 0; i < registry->board_count; i++)
        if (text_equals(registry->boards[i]->subject.name, name))
            return registry->boards[i];
    return nullptr;
}

bool board_registry_check_config(const struct board_registry *registry, const struct config *config, struct error *err)
{
    const struct config_position *positions = config->positions.items;
    for (size_t i = 0; i < config->positions.count; i++) {
        const char *name = positions[i].board;
        if (!config_find_board(config, name) && !board_registry_find_board(registry, name))
            return fail(err,
                        "%s:%d: this campaign has no board named '%s'; a position's `board` must be one of `boards`",
                        config->reader.path, positions[i].line, name);
    }
    return true;
}

/* Adds the boards of the campaign file that the database does not have yet. */
static void add_new_boards(struct board_registry *registry, const struct config *config)
{
    int64_t next_id = get_max_board_id(registry) + 1;
    for (size_t i = 0; i < config->boards.count; i++) {
        const char *name = config_get_board(config, i)->name;
        if (board_registry_find_board(registry, name))
            continue;
        struct stored_board stored = {.id = next_id++};
        snprintf(stored.name, sizeof stored.name, "%s", name);
        add_board(registry, &stored);
    }
}

static void copy_boards(struct campaign_settings *settings, const struct board_registry *registry,
                        const struct config *config)
{
    for (size_t i = 0; i < registry->board_count; i++) {
        const struct journal_subject *subject = &registry->boards[i]->subject;
        struct campaign_board *board = APPEND(settings->boards, settings->board_count);
        board->id = subject->board_id;
        board->is_listed = config_find_board(config, subject->name) != nullptr;
        snprintf(board->name, sizeof board->name, "%s", subject->name);
    }
}

static void copy_workloads(struct campaign_settings *settings, const struct config *config)
{
    const struct config_workload *workloads = config->workloads.items;
    for (size_t i = 0; i < config->workloads.count; i++) {
        struct campaign_workload *copy = APPEND(settings->workloads, settings->workload_count);
        snprintf(copy->name, sizeof copy->name, "%s", workloads[i].name);
        snprintf(copy->baseline, sizeof copy->baseline, "%s", workloads[i].baseline ? workloads[i].baseline : "");
    }
}

/* The boards must have been copied, since each position points to its board's name there. */
static void copy_positions(struct campaign_settings *settings, const struct config *config)
{
    const struct config_position *positions = config->positions.items;
    for (size_t i = 0; i < config->positions.count; i++) {
        struct position *copy = APPEND(settings->positions, settings->position_count);
        *copy = (struct position){
            .span = {positions[i].from_us, positions[i].to_us},
            .has_start = positions[i].from != nullptr,
            .has_end = positions[i].to != nullptr,
            .facility_factor = positions[i].facility_factor,
            .attenuation = positions[i].attenuation,
        };
        for (size_t j = 0; j < settings->board_count; j++)
            if (text_equals(settings->boards[j].name, positions[i].board))
                copy->board_name = settings->boards[j].name;
        assert(copy->board_name); /* board_registry_check_config has checked the name. */
    }
}

/* Submits a copy of the campaign file's settings, which a later reload cannot free, to the database. */
static void submit_campaign_settings(const struct board_registry *registry, const struct config *config)
{
    struct campaign_update update = {.has_count_log = config->counts_path != nullptr};
    update.settings = (struct campaign_settings){
        .time_us = timebase_get_now_us(&registry->context->timebase),
        .name = text_copy(config->name),
        .is_simulated = config->simulated,
        .agents_address = address_format(&config->agents_address),
        .status_address = address_format(&config->status_address),
        .config_text = config_format_redacted_text(config),
        .target_class = (enum event_class)config->target.class,
        .target_event_count = config->target.event_count,
        .facility_factor = config->beam.facility_factor,
        .facility_distance_m = config->beam.facility_distance_m,
        .calibration_percent = config->beam.calibration_percent,
    };
    copy_boards(&update.settings, registry, config);
    copy_workloads(&update.settings, config);
    copy_positions(&update.settings, config);
    if (update.has_count_log)
        update.count_source = counts_make_source(config->beam.timezone, config->beam.column, config->beam.reading_kind);
    db_writer_submit(&registry->context->writer,
                     db_update_create(&(struct db_update){.type = DB_UPDATE_CAMPAIGN, .campaign = update}));
}

/* Installs `transport`, and disconnects the board from any previous one. */
static void replace_transport(struct board *board, struct board_transport *transport)
{
    struct board_transport *previous = board->transport;
    board->transport = transport;
    if (!previous)
        return;
    previous->close(previous);
    board_handle_input(board, &(struct supervisor_input){.type = INPUT_DISCONNECTED});
}

/* Installs the transport that the campaign file selects. `board_config` is nullptr for a board that the file does not
 * list, which keeps any transport that it has. */
static void configure_transport(struct board *board, const struct config *config,
                                const struct config_board *board_config)
{
    if (!board_config && board->transport)
        return;
    struct agentless_settings *settings =
        board_config ? config_create_agentless_settings(config, board_config) : nullptr;
    if (settings) {
        if (!agentless_from_board(board))
            replace_transport(board, agentless_create(board));
        agentless_configure(agentless_from_board(board), settings);
    } else if (!agent_connection_from_board(board)) {
        replace_transport(board, &agent_connection_create(board)->transport);
    }
}

void board_registry_configure(struct board_registry *registry, const struct config *config)
{
    add_new_boards(registry, config);
    /* This comes first, because it creates the rows that the boards' updates refer to. */
    submit_campaign_settings(registry, config);

    bool has_time_slices = false;
    for (size_t i = 0; i < registry->board_count; i++) {
        struct board *board = registry->boards[i];
        const struct config_board *board_config = config_find_board(config, board->subject.name);
        board_configure(board, config, board_config);
        configure_transport(board, config, board_config);
        if (board->schedule.entry_count > 1)
            has_time_slices = true;
    }
    db_writer_enable_totals(&registry->context->writer, has_time_slices);
}

void board_registry_close(struct board_registry *registry)
{
    for (size_t i = 0; i < registry->board_count; i++)
        board_free(registry->boards[i]);
    free((void *)registry->boards);
    free((void *)registry->supervisors);
}

bool board_registry_has_active_run(const struct board_registry *registry)
{
    for (size_t i = 0; i < registry->board_count; i++)
        if (supervisor_has_active_run(registry->supervisors[i]))
            return true;
    return false;
}

static void update_outage_alert(struct board_registry *registry)
{
    static const char text[] = "several boards stopped responding at the same time; check the network. Their power is "
                               "not cycled until `timeouts.outage` has passed";
    bool is_outage = supervisor_detect_outage(registry->supervisors, registry->board_count) > 1;
    journal_set_alert(&registry->context->journal, nullptr, ALERT_OUTAGE, nullptr, is_outage ? text : nullptr);
}

/* Passes each workload's latest fluence and event count to the schedules, which end time slices by them. */
static void update_schedule_totals(struct board_registry *registry)
{
    struct workload_totals_list totals;
    if (!db_writer_take_totals(&registry->context->writer, &totals))
        return;
    for (size_t i = 0; i < registry->board_count; i++)
        schedule_update_totals(&registry->boards[i]->schedule, &totals, registry->boards[i]->subject.name);
    workload_totals_list_close(&totals);
}

void board_registry_tick(struct board_registry *registry)
{
    update_outage_alert(registry);
    update_schedule_totals(registry);
    for (size_t i = 0; i < registry->board_count; i++)
        board_tick(registry->boards[i]);
}

static int compare_id_with_board(const void *id, const void *element)
{
    const struct board *board = *(struct board *const *)element;
    return COMPARE(*(const int64_t *)id, board->subject.board_id);
}

void board_registry_on_committed(void *owner, const struct db_update *update)
{
    const struct board_registry *registry = owner;
    if (update->type != DB_UPDATE_BOARD)
        return;
    struct board *const *board =
        (struct board *const *)bsearch(&update->board.board_id, (const void *)registry->boards, registry->board_count,
                                       sizeof(struct board *), compare_id_with_board);
    assert(board);
    board_handle_commit(*board, &update->board);
}

void board_registry_abandon_agentless_runs(struct board_registry *registry)
{
    for (size_t i = 0; i < registry->board_count; i++) {
        struct agentless *agentless = agentless_from_board(registry->boards[i]);
        if (agentless)
            agentless_abandon_run(agentless);
    }
}

void board_registry_send_final_acks(struct board_registry *registry)
{
    for (size_t i = 0; i < registry->board_count; i++) {
        struct agent_connection *agent = agent_connection_from_board(registry->boards[i]);
        if (agent)
            agent_connection_send_ack_if_due(agent);
    }
}
