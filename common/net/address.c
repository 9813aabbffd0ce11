#include "common/net/address.h"

#include "common/base/text.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_only_digits(const char *text)
{
    return text[strspn(text, "0123456789")] == '\0';
}

static bool is_valid_port(const char *port)
{
    return port[0] && strlen(port) <= 5 && has_only_digits(port) && strtol(port, nullptr, 10) <= UINT16_MAX;
}

bool address_parse(struct address *address, const char *text, const char *default_port, struct error *err)
{
    bool is_bracketed = text[0] == '[';
    const char *host = is_bracketed ? text + 1 : text;
    size_t host_length = strcspn(host, is_bracketed ? "]" : ":");
    const char *suffix = host + host_length;
    if (is_bracketed && suffix[0] == ']')
        suffix++;
    const char *port = suffix[0] == ':' ? suffix + 1 : default_port;

    /* A bare number is most likely a port without its host. */
    bool is_valid_host = host_length > 0 && host_length < sizeof address->host && !has_only_digits(host);
    if (!is_valid_host || (suffix[0] && suffix[0] != ':') || !is_valid_port(port))
        return fail(err, "'%s' is not an address; write HOST or HOST:PORT, such as 192.168.1.5:%s", text, default_port);
    snprintf(address->host, sizeof address->host, "%.*s", (int)host_length, host);
    snprintf(address->port, sizeof address->port, "%s", port);
    return true;
}

char *address_format(const struct address *address)
{
    return text_format(strchr(address->host, ':') ? "[%s]:%s" : "%s:%s", address->host, address->port);
}

struct addrinfo *address_resolve(const struct address *address, struct error *err)
{
    struct addrinfo *resolved;
    int status = getaddrinfo(address->host, address->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &resolved);
    if (status == 0)
        return resolved;
    error_set(err, "cannot resolve the host name '%s': %s", address->host, gai_strerror(status));
    return nullptr;
}

int address_listen(struct address *address, struct error *err)
{
    struct addrinfo *resolved = address_resolve(address, err);
    if (!resolved)
        return -1;
    int fd = socket(resolved->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, resolved->ai_addr, resolved->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, resolved->ai_addr, &resolved->ai_addrlen) == 0) {
        getnameinfo(resolved->ai_addr, resolved->ai_addrlen, nullptr, 0, address->port, sizeof address->port,
                    NI_NUMERICSERV);
    } else {
        error_set_errno(err, "cannot listen on %s:%s", address->host, address->port);
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(resolved);
    return fd;
}
