/* One column's values as text that does not depend on the session.  See also watch/text_style.h. */
#ifndef UNDO_COLUMN_TEXT_H
#define UNDO_COLUMN_TEXT_H

#include "catalog/pg_attribute.h"
#include "fmgr.h"

typedef struct ColumnText
{
	FmgrInfo output;
	bool needs_settings;
} ColumnText;

extern void column_text_init(ColumnText *text, Form_pg_attribute column, MemoryContext context);
extern char *column_text_write(ColumnText *text, Datum value);
extern Datum column_text_read(const ColumnText *text, Form_pg_attribute column, char *string);

#endif
