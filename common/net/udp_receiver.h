/* Receives UDP datagrams on a libuv loop, in their order of arrival, including bursts that would overflow one socket.
 */
#pragma once

#include "common/base/string_view.h"

#include <uv.h>

struct udp_receiver;

/* `datagram` is valid only during the call. `time_ns` is its time of arrival, on the monotonic clock. */
typedef void udp_receiver_callback(void *owner, struct string_view datagram, int64_t time_ns);

/* Binds `address`, and accepts datagrams only from `sender`, or from any host if that is INADDR_ANY. Returns nullptr on
 * failure. */
[[nodiscard]] struct udp_receiver *udp_receiver_open(uv_loop_t *loop, struct sockaddr_in address, struct in_addr sender,
                                                     udp_receiver_callback *on_datagram, void *owner,
                                                     struct error *err);
/* Frees the receiver, which may be nullptr. Must not be called from the callback. */
void udp_receiver_close(struct udp_receiver *receiver);

/* Delivers every datagram that has arrived so far, even while paused. The loop does so when a socket is readable, but
 * the owner must also call this periodically, because a datagram can be deferred to the next call. */
void udp_receiver_drain(struct udp_receiver *receiver);
/* While paused, the loop delivers nothing, and datagrams queue in the kernel. */
void udp_receiver_set_paused(struct udp_receiver *receiver, bool is_paused);

struct udp_receiver_losses {
    int64_t dropped_count; /* dropped by the kernel because a socket's buffer was full */
    int64_t foreign_count; /* ignored because they were not from `sender` */
};

/* Returns the losses since the previous call. */
struct udp_receiver_losses udp_receiver_take_losses(struct udp_receiver *receiver);
