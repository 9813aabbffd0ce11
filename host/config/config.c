#include "host/config/config.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <string.h>

const char config_template[] = {
#embed "template.yaml" suffix(, 0)
};

void config_close(struct config *config)
{
    free(config->database_path);
    free(config->key_path);
    free(config->counts_path);
    free(config->backups_path);
    yaml_reader_close(&config->reader);
}

const struct config_workload *config_find_workload(const struct config *config, const char *name)
{
    const struct config_workload *workloads = config->workloads.items;
    for (size_t i = 0; i < config->workloads.count; i++)
        if (text_equals(workloads[i].name, name))
            return &workloads[i];
    return nullptr;
}

const struct config_board *config_find_board(const struct config *config, const char *name)
{
    const struct config_board *boards = config->boards.items;
    for (size_t i = 0; i < config->boards.count; i++)
        if (text_equals(boards[i].name, name))
            return &boards[i];
    return nullptr;
}

const struct config_switch *config_find_switch(const struct config *config, const char *name)
{
    const struct config_switch *switches = config->switches.items;
    for (size_t i = 0; i < config->switches.count; i++)
        if (text_equals(switches[i].name, name))
            return &switches[i];
    return nullptr;
}

const struct config_position *config_find_position(const struct config *config, const char *board_name, int64_t time_us)
{
    const struct config_position *positions = config->positions.items;
    for (size_t i = 0; i < config->positions.count; i++) {
        const struct config_position *position = &positions[i];
        if (text_equals(position->board, board_name) && position->from_us <= time_us && time_us < position->to_us)
            return position;
    }
    return nullptr;
}

const struct config_board *config_get_board(const struct config *config, size_t index)
{
    assert(index < config->boards.count);
    const struct config_board *boards = config->boards.items;
    return &boards[index];
}

const struct config_workload *config_get_board_workload(const struct config *config, const struct config_board *board,
                                                        size_t index)
{
    assert(index < board->workloads.count);
    const char *const *names = board->workloads.items;
    const struct config_workload *workload = config_find_workload(config, names[index]);
    assert(workload); /* config_validate has checked every name. */
    return workload;
}

struct count_options config_get_count_options(const struct config *config)
{
    int64_t now_us = clock_get_utc_us();
    return (struct count_options){
        .column = config->beam.column,
        .kind = config->beam.reading_kind,
        .date_order = config->beam.date_order,
        .has_timezone = true,
        .is_growing = true,
        .expected_span = {now_us, now_us},
    };
}

/* The characters that end a URL in YAML text. */
#define URL_TERMINATORS " \t\r\n\"'}"

char *config_format_redacted_text(const struct config *config)
{
    char *text = text_copy(config->reader.text);
    for (char *cursor = strstr(text, "://"); cursor; cursor = strstr(cursor, "://")) {
        cursor += strlen("://");
        cursor += strcspn(cursor, "/?" URL_TERMINATORS); /* The host and the port stay readable. */
        if (*cursor == '/')
            cursor++;
        size_t path_length = strcspn(cursor, URL_TERMINATORS);
        memset(cursor, '*', path_length);
        cursor += path_length;
    }
    return text;
}
