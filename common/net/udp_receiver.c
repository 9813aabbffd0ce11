/* A UDP sender never waits, and this process may not be scheduled when a burst arrives, so the kernel must buffer the
 * whole burst. Only root may enlarge a socket's buffer beyond net.core.rmem_max, which typically holds about 500
 * datagrams. Several sockets therefore share the port (SO_REUSEPORT), the kernel distributes datagrams among them at
 * random, and their kernel timestamps restore the order. */
#include "common/net/udp_receiver.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/process/event_loop.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

static constexpr int TOTAL_BUFFER_SIZE = 24 << 20; /* bytes, over all sockets */
static constexpr int MAX_SOCKET_COUNT = 64;
static constexpr int MAX_DATAGRAMS_PER_PASS = 50000;
static constexpr size_t MAX_DATAGRAM_SIZE = 65536;
/* The default limit of 1,024 descriptors would allow only a few receivers. */
static constexpr rlim_t MIN_DESCRIPTOR_LIMIT = 8192;

struct datagram {
    int64_t utc_ns;   /* the kernel's timestamp */
    int64_t sequence; /* the order in which it was read */
    char *bytes;
    size_t size;
};

struct udp_receiver {
    uv_poll_t poll_handle;
    int epoll_fd; /* watches all sockets */
    int sockets[MAX_SOCKET_COUNT], socket_count;
    struct in_addr sender;
    udp_receiver_callback *on_datagram;
    void *owner;
    struct datagram *pending; /* read, but not yet delivered */
    size_t pending_count;
    int64_t received_count, dropped_count, foreign_count;
};

static int64_t timespec_to_ns(struct timespec time)
{
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

/* Reads one datagram, and appends it to `pending` unless it is empty or from another sender. Subtracts its size from
 * `byte_budget`, plus 1 so that empty datagrams count too. Returns false if nothing could be read. */
static bool receive_datagram(struct udp_receiver *receiver, int fd, size_t *byte_budget)
{
    char bytes[MAX_DATAGRAM_SIZE];
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    struct sockaddr_in source = {};
    struct timespec arrival_time = {};
    struct msghdr message = {.msg_name = &source,
                             .msg_namelen = sizeof source,
                             .msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(fd, &message, 0);
    if (size < 0)
        return false;
    *byte_budget -= MIN(*byte_budget, (size_t)size + 1);
    if (receiver->sender.s_addr != htonl(INADDR_ANY) && source.sin_addr.s_addr != receiver->sender.s_addr) {
        receiver->foreign_count++;
        return true;
    }
    if (CMSG_FIRSTHDR(&message))
        memcpy(&arrival_time, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof arrival_time);
    if (size)
        *APPEND(receiver->pending, receiver->pending_count) =
            (struct datagram){timespec_to_ns(arrival_time), receiver->received_count++, memory_copy(bytes, size), size};
    return true;
}

static int compare_arrival_times(const void *a, const void *b)
{
    const struct datagram *x = a, *y = b;
    return x->utc_ns != y->utc_ns ? COMPARE(x->utc_ns, y->utc_ns) : COMPARE(x->sequence, y->sequence);
}

/* Reads from every readable socket. The amount is bounded, so that a flood cannot block the loop. */
static void read_sockets(struct udp_receiver *receiver)
{
    struct epoll_event ready[MAX_SOCKET_COUNT];
    int ready_count = epoll_wait(receiver->epoll_fd, ready, MAX_SOCKET_COUNT, 0);
    for (int i = 0; i < ready_count; i++) {
        size_t byte_budget = TOTAL_BUFFER_SIZE / ready_count;
        int datagram_budget = MAX_DATAGRAMS_PER_PASS / ready_count;
        while (datagram_budget > 0 && byte_budget > 0 && receive_datagram(receiver, ready[i].data.fd, &byte_budget))
            datagram_budget--;
    }
}

/* Reads the sockets once, and delivers the datagrams that arrived before this pass began. One that arrived during the
 * pass is deferred, since an earlier datagram may be in a socket that was already read. Returns whether any was. */
static bool read_and_deliver(struct udp_receiver *receiver)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t monotonic_ns = clock_get_monotonic_ns(), first_new_sequence = receiver->received_count;
    read_sockets(receiver);
    if (receiver->pending_count)
        qsort(receiver->pending, receiver->pending_count, sizeof *receiver->pending, compare_arrival_times);

    size_t deferred_count = 0;
    for (size_t i = 0; i < receiver->pending_count; i++) {
        struct datagram datagram = receiver->pending[i];
        int64_t age_ns = timespec_to_ns(now) - datagram.utc_ns;
        if (age_ns < 0 && datagram.sequence >= first_new_sequence) {
            receiver->pending[deferred_count++] = datagram;
            continue;
        }
        /* An implausible age means that the wall clock was set after the datagram arrived. */
        bool is_age_plausible = age_ns > 0 && age_ns < 60 * SECOND_NS;
        receiver->on_datagram(receiver->owner, (struct string_view){datagram.bytes, datagram.size},
                              is_age_plausible ? monotonic_ns - age_ns : monotonic_ns);
        free(datagram.bytes);
    }
    receiver->pending_count = deferred_count;
    return deferred_count > 0;
}

void udp_receiver_drain(struct udp_receiver *receiver)
{
    if (read_and_deliver(receiver))
        read_and_deliver(receiver);
}

static void on_readable(uv_poll_t *poll_handle, [[maybe_unused]] int status, [[maybe_unused]] int events)
{
    udp_receiver_drain(poll_handle->data);
}

void udp_receiver_set_paused(struct udp_receiver *receiver, bool is_paused)
{
    if (is_paused)
        uv_poll_stop(&receiver->poll_handle);
    else if (!uv_is_active((uv_handle_t *)&receiver->poll_handle))
        uv_poll_start(&receiver->poll_handle, UV_READABLE, on_readable);
}

/* Opens one more socket on the port. Returns the size of the buffer that the kernel granted it, or 0 on failure. */
static int add_socket(struct udp_receiver *receiver, const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return 0;
    receiver->sockets[receiver->socket_count++] = fd;
    int buffer_size = TOTAL_BUFFER_SIZE / 2; /* The kernel doubles the requested size. */
    const int enabled = 1;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer_size, sizeof buffer_size);
    bool ok = setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &enabled, sizeof enabled) == 0 &&
              setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &enabled, sizeof enabled) == 0 &&
              bind(fd, (const struct sockaddr *)address, sizeof *address) == 0 &&
              getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer_size, &(socklen_t){sizeof buffer_size}) == 0 &&
              epoll_ctl(receiver->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) == 0;
    return ok ? buffer_size : 0;
}

/* Binds a socket without SO_REUSEPORT, which fails if any other process uses the port. */
static bool is_port_free(const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_bound = fd >= 0 && bind(fd, (const struct sockaddr *)address, sizeof *address) == 0;
    if (fd >= 0)
        close(fd);
    return is_bound;
}

/* By default the kernel sends all datagrams of one sender to the same socket. This BPF program returns a random socket
 * index instead. If the kernel does not support it, the receiver still works, with the buffer of one socket. */
static void distribute_randomly(const struct udp_receiver *receiver)
{
    struct sock_filter program[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM),
                                    BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, receiver->socket_count),
                                    BPF_STMT(BPF_RET | BPF_A, 0)};
    setsockopt(receiver->sockets[0], SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF,
               &(struct sock_fprog){COUNT_OF(program), program}, sizeof(struct sock_fprog));
}

/* Opens sockets until their buffers add up to TOTAL_BUFFER_SIZE. Returns false with errno set. */
static bool open_sockets(struct udp_receiver *receiver, const struct sockaddr_in *address)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < MIN_DESCRIPTOR_LIMIT)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){MIN(limit.rlim_max, MIN_DESCRIPTOR_LIMIT), limit.rlim_max});
    if (receiver->epoll_fd < 0 || !is_port_free(address))
        return false;
    int total_size = 0;
    while (total_size < TOTAL_BUFFER_SIZE && receiver->socket_count < MAX_SOCKET_COUNT) {
        int buffer_size = add_socket(receiver, address);
        if (buffer_size == 0)
            return false;
        total_size += buffer_size;
    }
    distribute_randomly(receiver);
    return true;
}

static void close_sockets(struct udp_receiver *receiver)
{
    for (int i = 0; i < receiver->socket_count; i++)
        close(receiver->sockets[i]);
    if (receiver->epoll_fd >= 0)
        close(receiver->epoll_fd);
}

struct udp_receiver *udp_receiver_open(uv_loop_t *loop, struct sockaddr_in address, struct in_addr sender,
                                       udp_receiver_callback *on_datagram, void *owner, struct error *err)
{
    struct udp_receiver *receiver = NEW(struct udp_receiver);
    *receiver = (struct udp_receiver){.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                                      .sender = sender,
                                      .on_datagram = on_datagram,
                                      .owner = owner,
                                      .poll_handle.data = receiver};
    if (open_sockets(receiver, &address) && uv_poll_init(loop, &receiver->poll_handle, receiver->epoll_fd) == 0) {
        udp_receiver_set_paused(receiver, false);
        return receiver;
    }
    error_set_errno(err, "cannot receive datagrams on UDP port %d", ntohs(address.sin_port));
    close_sockets(receiver);
    free(receiver);
    return nullptr;
}

void udp_receiver_close(struct udp_receiver *receiver)
{
    if (!receiver)
        return;
    event_loop_close_and_free_handle(&receiver->poll_handle);
    close_sockets(receiver);
    for (size_t i = 0; i < receiver->pending_count; i++)
        free(receiver->pending[i].bytes);
    free(receiver->pending);
}

struct udp_receiver_losses udp_receiver_take_losses(struct udp_receiver *receiver)
{
    int64_t dropped_count = 0;
    for (int i = 0; i < receiver->socket_count; i++) {
        uint32_t memory[SK_MEMINFO_VARS] = {};
        getsockopt(receiver->sockets[i], SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory});
        dropped_count += memory[SK_MEMINFO_DROPS];
    }
    struct udp_receiver_losses losses = {dropped_count - receiver->dropped_count, receiver->foreign_count};
    receiver->dropped_count = dropped_count;
    receiver->foreign_count = 0;
    return losses;
}
