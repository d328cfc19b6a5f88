/* Draws from our sequences without changing what lastval() tells the application. */
#ifndef STORAGE_SEQUENCE_H
#define STORAGE_SEQUENCE_H

extern int64 sequence_next(Oid sequence);

#endif
