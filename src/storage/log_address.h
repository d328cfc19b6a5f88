#ifndef STORAGE_LOG_ADDRESS_H
#define STORAGE_LOG_ADDRESS_H

#include "storage/itemptr.h"

/* Where a row of the log was seen.  It may have moved or gone since.  Zeroes stand for nowhere. */
typedef struct LogAddress
{
	int16 segment;
	ItemPointerData tuple;
} LogAddress;

#endif
