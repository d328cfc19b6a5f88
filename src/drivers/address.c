#include "postgres.h"

#include <netinet/in.h>

#include "drivers/address.h"

typedef struct Network
{
	int bits;
	uint8 prefix[16];
} Network;

static const Network forbidden_v4[] = {
	{16, {169, 254}},
	{32, {100, 100, 100, 200}}, /* Alibaba Cloud */
	{32, {168, 63, 129, 16}},   /* Azure */
	{32, {192, 0, 0, 192}},     /* Oracle Cloud */
};

static const Network forbidden_v6[] = {
	{10, {0xfe, 0x80}},
	{32, {0xfd, 0x00, 0x0e, 0xc2}}, /* AWS */
	{32, {0xfd, 0x20, 0x00, 0xce}}, /* Google Cloud */
};

/* An address in one of these stands for the IPv4 address in its last four bytes. */
static const Network wrapping_v4[] = {
	{96, {[10] = 0xff, 0xff}}, {96, {0x00, 0x64, 0xff, 0x9b}}, /* NAT64 */
};

static bool
is_in(const uint8 *address, const Network *networks, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		int whole = networks[i].bits / 8;
		int rest = networks[i].bits % 8;

		if (memcmp(address, networks[i].prefix, whole) == 0 &&
			(rest == 0 || (address[whole] ^ networks[i].prefix[whole]) >> (8 - rest) == 0))
			return true;
	}
	return false;
}

bool
address_is_forbidden(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return is_in((const uint8 *) &((const struct sockaddr_in *) address)->sin_addr,
					 forbidden_v4, lengthof(forbidden_v4));
	if (address->sa_family != AF_INET6)
		return true;

	const uint8 *bytes = ((const struct sockaddr_in6 *) address)->sin6_addr.s6_addr;

	if (is_in(bytes, wrapping_v4, lengthof(wrapping_v4)))
		return is_in(bytes + 12, forbidden_v4, lengthof(forbidden_v4));
	return is_in(bytes, forbidden_v6, lengthof(forbidden_v6));
}
