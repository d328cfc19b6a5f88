/* Draws from our sequences without changing what lastval() tells the application. */
#ifndef UTIL_SEQUENCE_H
#define UTIL_SEQUENCE_H

extern int64 sequence_next(Oid sequence);

#endif
