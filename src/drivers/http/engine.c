/*
 * libcurl asks to watch a socket when a request starts and to forget it when the request ends.  On
 * a kept-alive connection that would be two system calls per message, so a connection stays in the
 * epoll set until it is closed, or until it stirs while libcurl has no interest in it.
 */
#include "postgres.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "drivers/http/engine.h"
#include "public/driver.h"

static atomic_int connection_count; /* of all engines */

static void
set_watched(Engine *engine, int fd, uint8 events)
{
	if (engine->watch(engine, fd, engine->sockets[fd].watched, events) || events == 0)
		engine->sockets[fd].watched = events;
}

static int
change_interest(CURL *handle, curl_socket_t fd, int what, void *arg, void *socket_arg)
{
	Engine *engine = arg;

	if (fd >= MAX_DESCRIPTORS)
		return 0; /* its transfer times out */
	engine->sockets[fd].wanted = what != CURL_POLL_REMOVE;
	if (engine->sockets[fd].wanted)
		set_watched(engine, fd,
					(what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0));
	else if (!engine->sockets[fd].is_connection)
		set_watched(engine, fd, 0);
	return 0;
}

static int
change_timer(CURLM *handle, long milliseconds, void *arg)
{
	((Engine *) arg)->timer_at =
		milliseconds < 0 ? NEVER : clock_now() + MILLISECONDS(milliseconds);
	return 0;
}

static curl_socket_t
open_connection(void *arg, curlsocktype purpose, struct curl_sockaddr *address)
{
	HttpTransfer *transfer = arg;

	transfer->refusal =
		connection_count < network_max_connections()
			? saga_outbox_refusal(transfer->host, &address->addr)
			: "too many connections are open; raise the server's limit on open files";
	if (transfer->refusal)
		return CURL_SOCKET_BAD;

	int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);

	if (fd >= 0 && fd < MAX_DESCRIPTORS)
	{
		transfer->engine->sockets[fd] = (EngineSocket){.is_connection = true};
		connection_count++;
	}
	return fd;
}

static int
close_connection(void *arg, curl_socket_t fd)
{
	Engine *engine = arg;

	if (fd < MAX_DESCRIPTORS)
	{
		connection_count -= engine->sockets[fd].is_connection;
		engine->sockets[fd] = (EngineSocket){0};
	}
	return close(fd);
}

/* The resolver's thread inherits this mask, so PostgreSQL's handlers never run in it. */
static int
before_resolving(void *resolver, void *reserved, void *arg)
{
	Engine *engine = arg;
	sigset_t all;

	sigfillset(&all);
	if (!engine->signals_blocked)
		pthread_sigmask(SIG_BLOCK, &all, &engine->usual_signals);
	engine->signals_blocked = true;
	return 0;
}

static void
end_transfer(Engine *engine, HttpTransfer *transfer, CURLcode code)
{
	transfer->code = code;
	engine_remove(engine, transfer);
	dlist_push_tail(&engine->ended, &transfer->node);
	transfer->is_queued = true;
}

static void
act(Engine *engine, curl_socket_t fd, int events)
{
	CURLMsg *news;
	int count;

	curl_multi_socket_action(engine->multi, fd, events, &count);
	if (engine->signals_blocked)
		pthread_sigmask(SIG_SETMASK, &engine->usual_signals, NULL);
	engine->signals_blocked = false;
	while ((news = curl_multi_info_read(engine->multi, &count)))
	{
		HttpTransfer *transfer;

		curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &transfer);
		end_transfer(engine, transfer, news->data.result);
	}
}

void
engine_on_socket(Engine *engine, int fd, uint32 events)
{
	if (!engine->sockets[fd].wanted)
		set_watched(engine, fd, 0);
	else
		act(engine, fd,
			(events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
				(events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
				(events & EPOLLERR ? CURL_CSELECT_ERR : 0));
}

/* It also sends what has been added. */
void
engine_on_timer(Engine *engine)
{
	engine->timer_at = NEVER;
	act(engine, CURL_SOCKET_TIMEOUT, 0);
}

bool
engine_init(Engine *engine)
{
	engine->timer_at = NEVER;
	dlist_init(&engine->ended);
	if (!(engine->multi = curl_multi_init()))
		return false;
	curl_multi_setopt(engine->multi, CURLMOPT_SOCKETFUNCTION, change_interest);
	curl_multi_setopt(engine->multi, CURLMOPT_SOCKETDATA, engine);
	curl_multi_setopt(engine->multi, CURLMOPT_TIMERFUNCTION, change_timer);
	curl_multi_setopt(engine->multi, CURLMOPT_TIMERDATA, engine);
	return true;
}

void
engine_add(Engine *engine, HttpTransfer *transfer)
{
	CURL *handle = transfer->handle;

	if (transfer->engine != engine)
	{
		curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_connection);
		curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, transfer);
		curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, close_connection);
		curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, engine);
		curl_easy_setopt(handle, CURLOPT_RESOLVER_START_FUNCTION, before_resolving);
		curl_easy_setopt(handle, CURLOPT_RESOLVER_START_DATA, engine);
	}
	transfer->engine = engine;
	if (curl_multi_add_handle(engine->multi, handle) != CURLM_OK)
		end_transfer(engine, transfer, CURLE_OUT_OF_MEMORY);
}

void
engine_remove(Engine *engine, HttpTransfer *transfer)
{
	curl_multi_remove_handle(engine->multi, transfer->handle);
}
