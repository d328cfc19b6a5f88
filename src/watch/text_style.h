/* The text of a date, a float or bytes depends on the session's settings.  This pins them. */
#ifndef WATCH_TEXT_STYLE_H
#define WATCH_TEXT_STYLE_H

extern void with_fixed_text_style(void (*function)(void *arg), void *arg);

#endif
