/*
 * Puts one table's rows back, below the level of SQL.  What the application's triggers and cascades
 * did has images of its own, so they must not run again; constraints and capture still do.
 */
#ifndef UNDO_WRITER_H
#define UNDO_WRITER_H

#include "nodes/execnodes.h"

#include "undo/images.h"

typedef struct Writer Writer;

/* NULL if the table is gone or is not tracked.  It lives in the state's memory. */
extern Writer *writer_open(Oid table, EState *state);

/*
 * False, and nothing is done, if the row is not as the image left it, or if another row has a
 * unique value that it needs.  To insist makes the latter the constraint's error.
 */
extern bool writer_revert(Writer *writer, const Image *image, bool insist);
extern void writer_close(Writer *writer);

#endif
