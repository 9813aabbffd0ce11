/* Network addresses as users write them: HOST, HOST:PORT or [IPV6]:PORT. */
#pragma once

#include "common/base/error.h"

#include <netdb.h>

/* The default TCP ports on which the daemon accepts agents and serves its status page. */
#define ADDRESS_AGENT_PORT "7411"
#define ADDRESS_STATUS_PORT "7412"

struct address {
    char host[256], port[8];
};

/* Uses `default_port` if `text` has no port. */
bool address_parse(struct address *address, const char *text, const char *default_port, struct error *err);
/* Formats the address as address_parse reads it. The caller frees the result. */
char *address_format(const struct address *address);
/* Resolves the host name, which can block. Returns nullptr on failure; otherwise the caller calls freeaddrinfo. */
struct addrinfo *address_resolve(const struct address *address, struct error *err);
/* Returns a non-blocking listening TCP socket, or -1. A port of 0 in `address` is replaced by the assigned port. */
int address_listen(struct address *address, struct error *err);
