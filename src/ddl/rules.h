/* What must hold after a DDL command.  Each of these raises to refuse the command. */
#ifndef DDL_RULES_H
#define DDL_RULES_H

#include "ddl/change.h"

/* Our triggers stay enabled, and keep their names. */
extern void triggers_check(const TableChange *change);

/* Rows that a global transaction has locked can still be put back. */
extern void tracked_check(const TableChange *change);

/* The first half of a concurrent detach is committed, so it has to be refused beforehand. */
extern void tracked_before_detach(const RangeVar *partition);

/* Consumers get the messages that make their copies equal to the tables again. */
extern void captured_check(List *changes);

/* A partition's rows can be read only before it is dropped. */
extern void captured_before_drop(const DropStmt *drop);
extern void captured_forget_drops(void);

#endif
