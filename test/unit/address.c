/* The rule alone: nothing here opens a socket. */
#include "postgres.h"

#include <arpa/inet.h>

#include "drivers/address.h"
#include "unit.h"

static bool
is_judged(const char *text, bool forbidden)
{
	struct sockaddr_in v4 = {AF_INET};
	struct sockaddr_in6 v6 = {AF_INET6};

	if (inet_pton(AF_INET, text, &v4.sin_addr) == 1)
		return address_is_forbidden((struct sockaddr *) &v4) == forbidden;
	return inet_pton(AF_INET6, text, &v6.sin6_addr) == 1 &&
		   address_is_forbidden((struct sockaddr *) &v6) == forbidden;
}

void
test_address(void)
{
	static const char *const forbidden[] = {"169.254.0.0",
											"169.254.169.254",
											"169.254.255.255",
											"100.100.100.200",
											"168.63.129.16",
											"192.0.0.192",
											"fe80::1",
											"febf::1",
											"fd00:ec2::254",
											"fd20:ce::254",
											"::ffff:169.254.169.254",
											"64:ff9b::169.254.169.254"};
	static const char *const allowed[] = {
		"127.0.0.1", "10.0.0.1", "169.253.255.255", "169.255.0.0",      "100.100.100.201",    "::1",
		"fe7f::1",   "fec0::1",  "fd00::1",         "::ffff:127.0.0.1", "2001:db8::a9fe:a9fe"};

	for (size_t i = 0; i < lengthof(forbidden); i++)
		check(is_judged(forbidden[i], true), psprintf("%s is forbidden", forbidden[i]));
	for (size_t i = 0; i < lengthof(allowed); i++)
		check(is_judged(allowed[i], false), psprintf("%s is allowed", allowed[i]));
}
