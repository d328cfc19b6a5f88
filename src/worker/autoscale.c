#include "postgres.h"

#include "worker/autoscale.h"

/* A follower is added when the leader is this busy, and the mean divisible load is above that. */
#define GROW_AT_BUSY 85
#define GROW_AT_DIVISIBLE 50
#define SAMPLES_TO_GROW 2

/* Followers leave once the others' average would have stayed below this for that long. */
#define SHRINK_AT_DIVISIBLE 25
#define SHRINK_AFTER SECONDS(10)

int
autoscale_decide(Autoscale *state, AutoscaleInput input)
{
	int wanted = input.dispatchers;
	int needed = input.divisible / SHRINK_AT_DIVISIBLE + 1;

	/* The average keeps a second follower from starting before the first has taken its part. */
	bool overloaded = input.leader_busy >= GROW_AT_BUSY &&
					  input.divisible > GROW_AT_DIVISIBLE * input.dispatchers;

	if (input.has_slow_request)
		return input.dispatchers;
	state->overloaded_samples = overloaded ? state->overloaded_samples + 1 : 0;
	state->most_needed = Max(state->most_needed, needed);
	if (state->overloaded_samples == SAMPLES_TO_GROW)
	{
		wanted++;
		state->overloaded_samples = 0;
	}
	if (state->most_needed >= input.dispatchers || input.now >= state->needed_at + SHRINK_AFTER)
	{
		if (state->most_needed < input.dispatchers)
			wanted = state->most_needed;
		state->needed_at = input.now;
		state->most_needed = 0;
	}
	return Min(wanted, input.most_dispatchers);
}
