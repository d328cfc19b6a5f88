/*
 * In an option that is marked secret, {"file": path} stands for that file's contents, so the secret
 * itself is in no table, dump or statement log.
 */
#ifndef DELIVERY_SECRETS_H
#define DELIVERY_SECRETS_H

#include "util/options.h"

/* All take normalized options, and pass over those that are not in the table. */
extern Jsonb *secrets_resolve(Jsonb *options, const Option *table);
extern Jsonb *secrets_hide(Jsonb *options, const Option *table);
extern const Option *secrets_find_privileged(Jsonb *options, const Option *table);

#endif
