/* A token bucket, kept as the time at which it would be full again. */
#ifndef UTIL_TOKEN_BUCKET_H
#define UTIL_TOKEN_BUCKET_H

#include "util/clock.h"

typedef struct TokenBucket
{
	double interval; /* microseconds per token; 0 for no limit */
	double burst;
	double full_at;
} TokenBucket;

static inline Instant
bucket_ready_at(const TokenBucket *bucket)
{
	return (Instant) (bucket->full_at - (bucket->burst - 1) * bucket->interval);
}

static inline void
bucket_take(TokenBucket *bucket, Instant now)
{
	bucket->full_at = Max(bucket->full_at, (double) now) + bucket->interval;
}

#endif
