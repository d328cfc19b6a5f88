/*
 * Link-local and cloud metadata addresses hand out the machine's credentials to whoever asks from
 * it, so no sink may connect to them.  The rule is applied to what a name has resolved to.
 */
#ifndef DRIVERS_ADDRESS_H
#define DRIVERS_ADDRESS_H

#include <sys/socket.h>

extern bool address_is_forbidden(const struct sockaddr *address);

#endif
