#include "postgres.h"

#include <sched.h>

#include "storage/fd.h"

#include "delivery/send.h"
#include "util/event_loop.h"
#include "worker/load.h"

#define SAMPLE_INTERVAL MILLISECONDS(50)
#define SLOW_REQUEST MILLISECONDS(500)

/* A container's limit can change while the server runs. */
#define RECOUNT_INTERVAL SECONDS(60)

static Instant sampled_at;
static Duration time_in_rounds;

void
load_note_round(Duration took)
{
	time_in_rounds += took;
}

bool
load_sample(Load *load)
{
	Instant now = clock_now();
	Duration elapsed = now - sampled_at;

	if (elapsed < SAMPLE_INTERVAL)
		return false;

	/*
	 * Between rounds a dispatcher does little but send requests and read their answers.  A round
	 * in which the last sample was taken counts in full, so the difference can be negative.
	 */
	Duration awake = elapsed - loop_take_time_asleep();
	Duration sending = sampled_at == 0 ? 0 : Max(awake - time_in_rounds, 0);
	SendCounts sent = send_take_counts();

	load->busy = (int) (100 * awake / elapsed);
	load->divisible = (int) (100 * sending / elapsed * sent.divisible / Max(sent.all, 1));
	load->has_slow_request = send_awaits_answer_since(now - SLOW_REQUEST);
	sampled_at = now;
	time_in_rounds = 0;
	return true;
}

/* Returns the rest of the file's first line that has this prefix, or "". */
static char *
read_line(const char *path, const char *prefix)
{
	FILE *file = AllocateFile(path, "r");
	char line[MAXPGPATH];
	bool found = false;

	while (file && !found && fgets(line, sizeof(line), file))
		found = strncmp(line, prefix, strlen(prefix)) == 0;
	if (file)
		FreeFile(file);
	return found ? pchomp(line + strlen(prefix)) : pstrdup("");
}

/* The lowest CPU quota of our control group and those above it, in whole processors. */
static int
apply_quotas(int processors)
{
	char *group = psprintf("/%s", read_line("/proc/self/cgroup", "0::/"));

	for (char *end = group + strlen(group); end; end = strrchr(group, '/'))
	{
		char *rest;

		*end = '\0';

		/* The file has a quota or "max", and then the period. */
		long quota = strtol(read_line(psprintf("/sys/fs/cgroup%s/cpu.max", group), ""), &rest, 10);
		long period = strtol(rest, NULL, 10);

		if (quota > 0 && period > 0)
			processors = (int) Min(processors, (quota + period - 1) / period);
	}
	return processors;
}

int
load_processors(void)
{
	static int processors;
	static Instant recount_at;
	cpu_set_t allowed;

	if (clock_now() < recount_at)
		return processors;

	/* The call fails only on a machine with more processors than the set can hold. */
	processors = apply_quotas(
		sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE);
	recount_at = clock_now() + RECOUNT_INTERVAL;
	return processors;
}
