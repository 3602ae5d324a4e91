#include "top/screen.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <inttypes.h>
#include <locale.h>
#include <sys/param.h>

#define KEY_ESCAPE 27
#define KEY_RUB_OUT 127
#define ESCAPE_DELAY_MILLIS 25
#define MAX_FILTER_LENGTH 200
#define HEADING_LINES 2
#define HELP_LINES 2
/* Open spans get up to this part of the lines. */
#define OPEN_SPANS_DIVISOR 4

bool screen_open(struct screen *screen)
{
	setlocale(LC_CTYPE, "");
	screen->subcommand.fd = -1;
	screen->terminal = newterm(NULL, stdout, stdin);
	if (screen->terminal && !tigetstr("cup"))
		screen_close(screen);
	if (!screen->terminal)
		return false;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MILLIS);
	return true;
}

void screen_close(struct screen *screen)
{
	endwin();
	delscreen(screen->terminal);
	screen->terminal = NULL;
	subcommand_free(&screen->subcommand);
	string_replace(&screen->chosen_span, NULL);
}

/* ---- The chosen line ---- */

/* Returns its index, or the number of lines if none can be chosen. */
static size_t find_chosen(const struct screen *screen)
{
	const struct table *table = screen->table;
	size_t first = table->lines.count, last_open = first, place = 0;

	for (size_t i = 0; i < table->lines.count; i++) {
		const struct table_line *line = &table->lines.items[i];
		const bool is_open = line->kind == LINE_OF_OPEN_SPAN;

		first = line->span ? MIN(first, i) : first;
		last_open = is_open ? i : last_open;
		if (is_open ? ++place == screen->chosen_place
			    : line->span && screen->chosen_span &&
				      strcmp(line->span, screen->chosen_span) == 0)
			return i;
	}
	return screen->chosen_place && place ? last_open : first;
}

static void move_choice(struct screen *screen, int steps)
{
	const struct table *table = screen->table;
	const int direction = steps < 0 ? -1 : 1;
	size_t chosen = find_chosen(screen);

	if (chosen == table->lines.count)
		return;
	for (size_t i = chosen + direction; steps && i < table->lines.count; i += direction) {
		chosen = table->lines.items[i].span ? i : chosen;
		steps -= table->lines.items[i].span ? direction : 0;
	}
	screen->chosen_place = 0;
	for (size_t i = 0; i <= chosen; i++)
		screen->chosen_place += table->lines.items[i].kind == LINE_OF_OPEN_SPAN;
	string_replace(&screen->chosen_span,
		       screen->chosen_place ? NULL : string_copy(table->lines.items[chosen].span));
}

/* ---- Drawing ---- */

/* Inserting cuts the text at the edge, where adding would wrap it. */
static void draw_line(int row, const char *text, attr_t attributes)
{
	mvinsnstr(row, 0, text, -1);
	mvchgat(row, 0, -1, attributes, 0, NULL);
}

/* The names scroll between the headings above and the open spans below. */
static void draw_table(struct screen *screen)
{
	const struct table *table = screen->table;
	const size_t chosen = find_chosen(screen), height = MAX(LINES - HELP_LINES, 0);
	const size_t place = chosen - HEADING_LINES;
	size_t names = 0, room;
	int row = 0;

	vector_for_each(line, &table->lines)
		names += line->kind == LINE_OF_NAME;
	room = height - MIN(height, table->lines.count - names);
	/*
	 * It scrolls no more than brings the chosen line into view, and never past the last name.
	 */
	if (place >= screen->scroll + room)
		screen->scroll = place + 1 - room;
	screen->scroll = MIN(screen->scroll, place);
	screen->scroll = MIN(screen->scroll, names - MIN(names, room));
	for (size_t i = 0; i < table->lines.count && (size_t)row < height; i++) {
		const struct table_line *line = &table->lines.items[i];

		if (line->kind != LINE_OF_NAME || i - HEADING_LINES - screen->scroll < room)
			draw_line(row++, line->text,
				  i == chosen                  ? A_REVERSE
				  : line->kind == LINE_HEADING ? A_BOLD
							       : A_NORMAL);
	}
}

static void draw_help(struct screen *screen)
{
	const char *filter = buffer_string(&screen->table->filter);
	struct buffer text = { 0 };

	buffer_add_string(&text, "sort: ");
	table_add_keys(&text);
	draw_line(LINES - 2, buffer_string(&text), A_DIM);
	text.length = 0;
	if (screen->mode == TYPING_FILTER)
		buffer_printf(&text, "filter: %s_  (Enter keeps it, Esc clears it)", filter);
	else
		buffer_printf(&text, "arrows choose  w why  s snap  q quit  / filter%s%s",
			      *filter ? ": " : "", filter);
	draw_line(LINES - 1, buffer_string(&text), screen->mode == TYPING_FILTER ? A_BOLD : A_DIM);
	buffer_free(&text);
}

/* A word that does not fit starts the next row. */
static void draw_wrapped(const char *text)
{
	move(0, 0);
	for (int length; *text; text += length) {
		length = MAX((int)strcspn(text, " \n"), 1);
		if (*text != '\n' && getcurx(stdscr) + length >= COLS && addch('\n') == ERR)
			return;
		if (addnstr(text, length) == ERR)
			return;
	}
}

static void draw_output(struct screen *screen)
{
	const char *text = buffer_string(&screen->subcommand.output);
	size_t skipped = 0;

	for (const char *end; skipped < screen->scroll && (end = strchr(text, '\n')) && end[1];
	     skipped++)
		text = end + 1;
	screen->scroll = skipped;
	draw_wrapped(text);
	move(LINES - 1, 0);
	clrtoeol();
	draw_line(LINES - 1,
		  screen->subcommand.pid ? "working..." : "arrows scroll  any other key goes back",
		  A_DIM);
}

static void fill(struct screen *screen)
{
	screen->table->width = COLS;
	table_fill(screen->table, screen->feed, MAX(LINES / OPEN_SPANS_DIVISOR, 1));
}

void screen_draw(struct screen *screen)
{
	erase();
	if (screen->mode == SHOWING_OUTPUT) {
		draw_output(screen);
	} else {
		fill(screen);
		draw_table(screen);
		draw_help(screen);
	}
	refresh();
}

/* ---- Keys ---- */

/* An open span is the slowest of those that began on its thread, or with its id, since it did. */
static void add_why_arguments(const struct table_line *line, string_vector *arguments)
{
	struct buffer since = { 0 };

	vector_push(arguments, string_format("--span=%s", line->span));
	if (line->kind != LINE_OF_OPEN_SPAN)
		return;
	buffer_add_string(&since, "--since=");
	clock_add_timestamp(&since, line->open.since);
	vector_push(arguments, buffer_string(&since));
	vector_push(arguments, string_format("--%s=%" PRIu64, line->open.is_keyed ? "id" : "tid",
					     line->open.id));
	vector_push(arguments, string_copy("--slowest=1"));
}

/* It explains the line's span, or with none takes a snap. */
static void run_subcommand(struct screen *screen, const struct table_line *line)
{
	string_vector arguments = { 0 };

	if (screen->subcommand.pid)
		return;
	vector_push(&arguments, string_copy(screen->tracenote));
	vector_push(&arguments, string_copy(line ? "why" : "snap"));
	vector_push(&arguments,
		    string_format("--name=%s", screen->feed->source.facts->session.recorder));
	if (line)
		add_why_arguments(line, &arguments);
	vector_push(&arguments, NULL);
	subcommand_start(&screen->subcommand, (const char **)arguments.items);
	string_vector_free(&arguments);
	if (!line)
		buffer_add_string(&screen->subcommand.output, "Snap: ");
	screen->mode = SHOWING_OUTPUT;
	screen->scroll = 0;
}

static int steps_for(int key)
{
	const int page = MAX(LINES / 2, 1);

	return key == KEY_UP || key == 'k'     ? -1
	       : key == KEY_DOWN || key == 'j' ? 1
	       : key == KEY_PPAGE              ? -page
	       : key == KEY_NPAGE              ? page
					       : 0;
}

static void type_filter(struct screen *screen, int key)
{
	struct buffer *filter = &screen->table->filter;

	if (key == KEY_BACKSPACE || key == KEY_RUB_OUT || key == '\b')
		filter->length -= filter->length > 0;
	else if (key >= ' ' && key <= UINT8_MAX && filter->length < MAX_FILTER_LENGTH)
		buffer_add_char(filter, (char)key);
	filter->length = key == KEY_ESCAPE ? 0 : filter->length;
	screen->mode = key == KEY_ESCAPE || key == '\n' ? SHOWING_TABLE : TYPING_FILTER;
}

static void take_table_key(struct screen *screen, int key)
{
	size_t chosen;

	fill(screen);
	chosen = find_chosen(screen);
	if (steps_for(key))
		move_choice(screen, steps_for(key));
	else if (key == '/')
		screen->mode = TYPING_FILTER;
	else if (key == KEY_ESCAPE)
		screen->table->filter.length = 0;
	else if (key == 's')
		run_subcommand(screen, NULL);
	else if ((key == 'w' || key == '\n') && chosen < screen->table->lines.count)
		run_subcommand(screen, &screen->table->lines.items[chosen]);
	else
		table_sort_by_key(screen->table, key);
}

bool screen_take_keys(struct screen *screen)
{
	for (int key; (key = getch()) != ERR;) {
		if (key == KEY_RESIZE)
			continue;
		if (screen->mode == TYPING_FILTER)
			type_filter(screen, key);
		else if (screen->mode == SHOWING_OUTPUT && steps_for(key))
			screen->scroll = MAX((int)screen->scroll + steps_for(key), 0);
		else if (screen->mode == SHOWING_OUTPUT)
			screen->mode = SHOWING_TABLE;
		else if (key == 'q')
			return false;
		else
			take_table_key(screen, key);
	}
	return true;
}
