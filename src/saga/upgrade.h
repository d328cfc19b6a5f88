/* Moves a saga to the newest version of its definition. */
#ifndef SAGA_UPGRADE_H
#define SAGA_UPGRADE_H

#include "saga/run.h"

/* For a locked run that has not ended.  Raises if the move is not safe. */
extern void upgrade_run(Run *run);

#endif
