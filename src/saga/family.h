/* The mail between a saga and its children: cancellations go down, and ends come up. */
#ifndef SAGA_FAMILY_H
#define SAGA_FAMILY_H

#include "saga/run.h"

extern void family_cancel_child(const Run *run, int step, const char *reason);
extern void family_cancel_children(const Run *run);
extern void family_ask_child_again(const Run *run, int step);
extern void family_tell_parent(const Run *run);

#endif
