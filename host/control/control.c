#include "host/control/control.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/protocol/frame.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static constexpr size_t READ_SIZE = 4096;

enum socket_role : uint8_t { SOCKET_ROLE_CLIENT, SOCKET_ROLE_SERVER };

/* Resolves symbolic links, so that every path to one database yields the same socket. The caller frees the result. */
static char *get_socket_path(const char *database_path)
{
    char *real_path = realpath(database_path, nullptr);
    char *socket_path = text_format("%s-control", real_path ? real_path : database_path);
    free(real_path);
    return socket_path;
}

/* Connects or binds `fd` to the socket file at `path`, whose directory is open as `directory_fd`. A socket address
 * holds only 107 bytes of path, so the address names the directory by its descriptor. Sets errno on failure. */
static bool attach_socket(int fd, enum socket_role role, const char *path, int directory_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory_fd, basename(path));
    if ((size_t)length >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (role == SOCKET_ROLE_CLIENT)
        return connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    /* No client can connect before listen(), so the permissions are restricted in time. */
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && chmod(path, 0600) == 0 &&
           listen(fd, SOMAXCONN) == 0;
}

/* Returns a connected or listening socket, or -1 with errno set. */
static int open_socket(const char *database_path, enum socket_role role)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    char *path = get_socket_path(database_path);
    char *directory = path_resolve_sibling(path, ".");
    int directory_fd = open(directory, O_PATH | O_CLOEXEC);
    bool is_attached = directory_fd >= 0 && attach_socket(fd, role, path, directory_fd);

    int saved_errno = errno;
    if (!is_attached)
        close(fd);
    if (directory_fd >= 0)
        close(directory_fd);
    free(directory);
    free(path);
    errno = saved_errno;
    return is_attached ? fd : -1;
}

void control_remove_socket(const char *database_path)
{
    char *path = get_socket_path(database_path);
    unlink(path);
    free(path);
}

int control_listen(const char *database_path, struct error *err)
{
    control_remove_socket(database_path);
    int fd = open_socket(database_path, SOCKET_ROLE_SERVER);
    if (fd < 0)
        error_set_errno(err, "cannot create the control socket '%s-control'", database_path);
    return fd;
}

bool control_is_daemon_listening(const char *database_path)
{
    int fd = open_socket(database_path, SOCKET_ROLE_CLIENT);
    if (fd < 0)
        return false;
    close(fd);
    return true;
}

/* Returns a connected socket, or -1. */
static int connect_to_daemon(const char *database_path, struct error *err)
{
    int fd = open_socket(database_path, SOCKET_ROLE_CLIENT);
    if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        error_set(err, "no beamrigd is running on the database '%s'; start one, or select its database with --db",
                  database_path);
    else if (fd < 0)
        error_set_errno(err, "cannot connect to the control socket '%s-control', which only the daemon's user can open",
                        database_path);
    return fd;
}

static bool send_frame(int fd, json_t *body, struct error *err)
{
    size_t size;
    uint8_t *frame = frame_encode(&(struct message){.body = body}, &size);
    bool ok = send(fd, frame, size, MSG_NOSIGNAL) == (ssize_t)size ||
              fail_errno(err, "cannot send the request to the daemon");
    free(frame);
    return ok;
}

static bool receive_frame(int fd, int timeout_s, struct message *message, struct error *err)
{
    struct timeval timeout = {.tv_sec = timeout_s};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0)
        return fail_errno(err, "cannot set a timeout of %d s on the control socket", timeout_s);

    struct frame_buffer buffer = {};
    uint8_t *content = nullptr;
    size_t content_size = 0;
    bool ok = true;
    while (ok && !content) {
        ssize_t read_size = read(fd, frame_buffer_reserve(&buffer, READ_SIZE), READ_SIZE);
        if (read_size > 0) {
            buffer.end += read_size;
            ok = frame_buffer_extract_frame(&buffer, FRAME_MAX_SIZE, &content, &content_size, err);
        } else if (read_size < 0 && errno == EAGAIN) {
            ok = fail(err, "the daemon did not respond within %d s; check its log", timeout_s);
        } else {
            ok = fail(err, "the daemon closed the control connection without a response; check its log");
        }
    }
    ok = ok && frame_decode(message, content, content_size, err);
    free(buffer.bytes);
    return ok;
}

/* Takes ownership of `request`. Returns a new reference to the body of the response, or nullptr. */
static json_t *exchange_frames(const char *database_path, json_t *request, int timeout_s, struct error *err)
{
    struct message response = {};
    int fd = connect_to_daemon(database_path, err);
    bool ok = fd >= 0 && send_frame(fd, request, err) && receive_frame(fd, timeout_s, &response, err);
    json_t *body = ok ? json_incref(response.body) : nullptr;
    message_free(&response);
    json_decref(request);
    if (fd >= 0)
        close(fd);
    return body;
}

bool control_send_command(const char *database_path, const struct control_request *request, int timeout_s,
                          struct control_response *response, struct error *err)
{
    assert(request->type != CONTROL_REQUEST_STATUS);
    json_auto_t *body = exchange_frames(database_path, control_request_format_json(request), timeout_s, err);
    if (!body || !control_response_parse_json(response, body, err))
        return false;
    return !response->is_error || fail(err, "%s", response->text);
}

bool control_get_status(const char *database_path, int timeout_s, struct control_status *status, struct error *err)
{
    *status = (struct control_status){};
    struct control_request request = {.type = CONTROL_REQUEST_STATUS};
    json_auto_t *body = exchange_frames(database_path, control_request_format_json(&request), timeout_s, err);
    return body && control_status_parse_json(status, body, err);
}
