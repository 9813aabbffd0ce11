#include "dut/agent/spool.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

/* The header is this prefix, the agent id and a newline. */
static const char header_prefix[] = "beamrig-spool 1 ";
static constexpr size_t HEADER_PREFIX_LENGTH = sizeof header_prefix - 1;
static constexpr size_t AGENT_ID_LENGTH = AGENT_ID_SIZE - 1;
static constexpr size_t HEADER_SIZE = HEADER_PREFIX_LENGTH + AGENT_ID_LENGTH + 1;

static XXH64_canonical_t compute_checksum(const uint8_t *frame, size_t size)
{
    XXH64_canonical_t checksum;
    XXH64_canonicalFromHash(&checksum, XXH3_64bits(frame, size));
    return checksum;
}

/* Adds the record at `offset` to the outbox, if an intact one starts there. Returns its size including the checksum, or
 * 0 if there is none. */
static size_t load_record(const struct file_map *file, size_t offset, struct outbox *outbox)
{
    struct frame_buffer remaining = {.bytes = (uint8_t *)file->bytes, .start = offset, .end = file->size};
    struct error err;
    uint8_t *content;
    size_t content_size;
    if (!frame_buffer_extract_frame(&remaining, FRAME_MAX_SIZE, &content, &content_size, &err) || !content)
        return 0;
    /* This cheap test avoids a checksum at most offsets of a damaged region. */
    if (content_size == 0 || content[0] != '{')
        return 0;

    const uint8_t *frame = file->bytes + offset;
    size_t frame_size = FRAME_LENGTH_SIZE + content_size;
    const uint8_t *checksum = frame_buffer_consume(&remaining, sizeof(XXH64_canonical_t));
    if (!checksum || memcmp(checksum, compute_checksum(frame, frame_size).digest, sizeof(XXH64_canonical_t)) != 0)
        return 0;
    struct message message;
    if (!frame_decode(&message, content, content_size, &err))
        return 0;
    /* The frame is delivered as it is, so only its number matters, even if this version cannot parse the rest. */
    outbox_restore_frame(outbox, json_get_integer(message.body, "sequence"), frame, frame_size);
    message_free(&message);
    return remaining.start - offset;
}

/* Loads every intact record, searching byte by byte after a damaged one. Returns false if there was any damage. */
static bool load_records(const struct file_map *file, struct outbox *outbox)
{
    bool is_intact = true;
    for (size_t offset = HEADER_SIZE; offset < file->size;) {
        size_t record_size = load_record(file, offset, outbox);
        is_intact = is_intact && record_size > 0;
        offset += record_size ? record_size : 1;
    }
    return is_intact;
}

static bool copy_file(const char *source_path, const char *destination_path, struct error *err)
{
    struct file_map source;
    if (!file_map_open(&source, source_path, err))
        return false;
    struct atomic_file destination;
    bool ok = atomic_file_open(&destination, destination_path, err);
    if (ok) {
        fwrite(source.bytes, 1, source.size, destination.stream);
        ok = atomic_file_close(&destination, true, err);
    }
    file_map_close(&source);
    return ok;
}

void spool_archive(struct spool *spool)
{
    struct error err;
    char *archive_path = text_format("%s.%lld", spool->path, (long long)clock_get_utc_us());
    if (copy_file(spool->path, archive_path, &err)) {
        log_warning("the spool %s, which this agent cannot fully use, has been copied to %s for inspection",
                    spool->path, archive_path);
    } else {
        log_warning("cannot copy the spool %s, so it is left unchanged and not used: %s", spool->path, err.message);
        close(spool->fd);
        spool->fd = -1;
    }
    free(archive_path);
}

/* Adds the records that a previous agent left in the spool to `outbox` and, if there are any, copies its id to
 * `agent_id`. A damaged file is archived first. */
static void load_previous_agent(struct spool *spool, char agent_id[static AGENT_ID_SIZE], struct outbox *outbox)
{
    struct file_map file;
    if (!file_map_open(&file, spool->path, &(struct error){}))
        return; /* A new spool is empty. */
    if (file.size < HEADER_SIZE || memcmp(file.bytes, header_prefix, HEADER_PREFIX_LENGTH) != 0) {
        log_warning("the spool %s has an unknown format; its records will not be sent", spool->path);
        spool_archive(spool);
    } else if (!load_records(&file, outbox)) {
        log_warning("the spool %s is damaged or truncated; its intact records will be sent", spool->path);
        spool_archive(spool);
    }
    if (!outbox_is_empty(outbox)) {
        memcpy(agent_id, file.bytes + HEADER_PREFIX_LENGTH, AGENT_ID_LENGTH);
        agent_id[AGENT_ID_LENGTH] = '\0';
    }
    file_map_close(&file);
}

static bool open_file(struct spool *spool, const char *directory, struct error *err)
{
    if (!path_create_directories(directory, err))
        return false;
    spool->fd = open(spool->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return spool->fd >= 0 || fail_errno(err, "%s", spool->path);
}

bool spool_open(struct spool *spool, const char *directory, const char *board_name, char agent_id[static AGENT_ID_SIZE],
                struct outbox *outbox, struct error *err)
{
    *spool =
        (struct spool){.path = text_format("%s/%s.spool", directory, board_name), .fd = -1, .sync_request.data = spool};
    if (!open_file(spool, directory, err)) {
        log_warning("cannot open the spool, so records are kept in memory only: %s", err->message);
        return true;
    }
    if (flock(spool->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(
            err, "another agent named %s is running on this machine and has locked %s; stop it, or use another --name",
            board_name, spool->path);
    load_previous_agent(spool, agent_id, outbox);
    spool->is_complete = spool->fd >= 0;
    spool->has_records = !outbox_is_empty(outbox);
    return true;
}

void spool_close(struct spool *spool)
{
    if (spool->fd >= 0) {
        fdatasync(spool->fd);
        close(spool->fd);
    }
    free(spool->path);
}

void spool_reset(struct spool *spool, const char *agent_id)
{
    spool->has_records = false;
    spool->has_unsynced_data = false;
    spool->is_complete = spool->fd >= 0 && ftruncate(spool->fd, 0) == 0 &&
                         dprintf(spool->fd, "%s%s\n", header_prefix, agent_id) == (int)HEADER_SIZE;
}

void spool_append(struct spool *spool, const struct outbox_entry *entry)
{
    spool->has_records = true;
    spool->has_unsynced_data = true;
    if (!spool->is_complete)
        return;
    XXH64_canonical_t checksum = compute_checksum(entry->frame, entry->frame_size);
    const struct iovec parts[] = {{entry->frame, entry->frame_size}, {&checksum, sizeof checksum}};
    if (writev(spool->fd, parts, 2) != (ssize_t)(entry->frame_size + sizeof checksum)) {
        log_warning("cannot write to the spool %s, so records are kept in memory only", spool->path);
        spool->is_complete = false;
    }
}

static void on_synced(uv_fs_t *request)
{
    struct spool *spool = request->data;
    spool->is_syncing = false;
    uv_fs_req_cleanup(request);
}

void spool_start_sync(struct spool *spool, uv_loop_t *loop)
{
    if (spool->fd < 0 || !spool->has_unsynced_data || spool->is_syncing)
        return;
    spool->has_unsynced_data = false;
    spool->is_syncing = uv_fs_fdatasync(loop, &spool->sync_request, spool->fd, on_synced) == 0;
}
