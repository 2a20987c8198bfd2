/* Reads a YAML file within limits. */
#include "config/document.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"

#define MAX_BYTES ((size_t)DOCUMENT_MAX_MIB << 20)

struct source {
	unsigned char *bytes;
	size_t length;
};

/* What a first pass has seen. libyaml's loader has no limits, and takes quadratic time on deep
 * nesting and on many anchors, so it gets only files that have passed. */
struct census {
	size_t documents;
	size_t aliases;
	size_t size;   /* of the text so far, with aliases expanded */
	json_t *sizes; /* {anchor: size of its node}; 0 while the node is still open */
	size_t depth;
	struct {
		json_t *anchor_size; /* NULL if it has no anchor */
		size_t size_before;
	} open[DOCUMENT_MAX_DEPTH];
};

static int blame_mark(const char *path, yaml_mark_t mark, struct error *error)
{
	return error_prefix(error, -EINVAL, "%s:%zu:%zu: ", path, mark.line + 1, mark.column + 1);
}

int document_blame(const struct document *document, const yaml_node_t *node, struct error *error)
{
	return blame_mark(document->path, node->start_mark, error);
}

static void source_clear(struct source *source)
{
	free(source->bytes);
}

static int read_source(const char *path, struct source *source, struct error *error)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");

	if (file) {
		source->bytes = must(malloc(MAX_BYTES + 1));
		source->length = fread(source->bytes, 1, MAX_BYTES + 1, file);
	}
	if (!file || ferror(file))
		return error_set(error, -EINVAL,
				 "cannot read %s: %s; check the path and its permissions", path,
				 strerror(errno));
	if (source->length > MAX_BYTES)
		return error_set(
			error, -EINVAL,
			"%s is larger than the limit of %d MiB; use prefixes for long lists", path,
			DOCUMENT_MAX_MIB);
	return 0;
}

static yaml_mark_t mark_at(const struct source *source, size_t offset)
{
	yaml_mark_t mark = {0};

	for (size_t i = 0; i < offset && i < source->length; i++) {
		mark.line += source->bytes[i] == '\n';
		mark.column = source->bytes[i] == '\n' ? 0 : mark.column + 1;
	}
	return mark;
}

static int syntax_error(const char *path, const struct source *source, const yaml_parser_t *parser,
			struct error *error)
{
	const char *problem = parser->problem ? parser->problem : "out of memory";
	const char *remedy =
		"check the indentation and brackets, and put quotes around values such "
		"as \":80\", \"[fd00::7]:80\" and \"*\"";

	if (parser->error == YAML_READER_ERROR) {
		error_set(error, -EINVAL, "%s; save the file as UTF-8 text", problem);
		return blame_mark(path, mark_at(source, parser->problem_offset), error);
	}
	if (strstr(problem, "expected ':'")) {
		error_set(error, -EINVAL,
			  "expected \"key: value\", with a plain space after the colon");
		return blame_mark(path, parser->context_mark, error);
	}
	if (strstr(problem, "tab") || strstr(problem, "cannot start any token"))
		remedy =
			"indent with spaces, not tabs, and quote a value that starts with a symbol";
	error_set(error, -EINVAL, "%s", problem);
	if (parser->context && parser->context_mark.line != parser->problem_mark.line)
		error_append(error, -EINVAL, " %s from line %zu", parser->context,
			     parser->context_mark.line + 1);
	error_append(error, -EINVAL, "; %s", remedy);
	return blame_mark(path, parser->problem_mark, error);
}

static int count_open(struct census *census, const yaml_char_t *anchor, struct error *error)
{
	json_t *size = NULL;

	if (census->depth == DOCUMENT_MAX_DEPTH)
		return error_set(error, -EINVAL,
				 "nested deeper than the limit of %d levels; check the brackets",
				 DOCUMENT_MAX_DEPTH);
	if (anchor && json_object_get(census->sizes, (const char *)anchor))
		return error_set(error, -EINVAL, "anchor &%.80s is defined twice; rename one",
				 anchor);
	if (anchor && json_object_size(census->sizes) == DOCUMENT_MAX_ANCHORS)
		return error_set(error, -EINVAL, "more than the limit of %d anchors; use fewer",
				 DOCUMENT_MAX_ANCHORS);
	if (anchor) {
		size = must(json_integer(0));
		json_object_set_new(census->sizes, (const char *)anchor, size);
	}
	census->open[census->depth].anchor_size = size;
	census->open[census->depth++].size_before = census->size++;
	return 0;
}

static void count_close(struct census *census)
{
	census->depth--;
	json_integer_set(census->open[census->depth].anchor_size,
			 (json_int_t)(census->size - census->open[census->depth].size_before));
}

static int count_scalar(struct census *census, const yaml_event_t *event, struct error *error)
{
	if (strlen((const char *)event->data.scalar.value) != event->data.scalar.length)
		return error_set(error, -EINVAL, "the text holds a NUL character; remove it");
	if (count_open(census, event->data.scalar.anchor, error))
		return -EINVAL;
	census->size += event->data.scalar.length;
	count_close(census);
	return 0;
}

static int count_alias(struct census *census, const yaml_char_t *anchor, struct error *error)
{
	size_t size = json_integer_value(json_object_get(census->sizes, (const char *)anchor));

	if (!size)
		return error_set(
			error, -EINVAL,
			"alias *%.80s refers to nothing that ends before it; define the anchor "
			"first, or put quotes around a glob",
			anchor);
	if (++census->aliases > DOCUMENT_MAX_ALIASES)
		return error_set(error, -EINVAL, "more than the limit of %d aliases; use fewer",
				 DOCUMENT_MAX_ALIASES);
	census->size += size;
	if (census->size > MAX_BYTES)
		return error_set(error, -EINVAL,
				 "aliases expand the file past the limit of %d MiB; use fewer",
				 DOCUMENT_MAX_MIB);
	return 0;
}

static int count_event(struct census *census, const yaml_event_t *event, struct error *error)
{
	bool is_empty = event->type == YAML_SCALAR_EVENT && !event->data.scalar.length;

	/* A stray `---` at the end starts a document that is one empty scalar. */
	if (census->documents > 1 && !is_empty && event->type >= YAML_ALIAS_EVENT)
		return error_set(error, -EINVAL,
				 "a second document starts here; remove the \"---\" before it");
	switch (event->type) {
	case YAML_DOCUMENT_START_EVENT:
		census->documents++;
		return 0;
	case YAML_SCALAR_EVENT:
		return count_scalar(census, event, error);
	case YAML_ALIAS_EVENT:
		return count_alias(census, event->data.alias.anchor, error);
	case YAML_SEQUENCE_START_EVENT:
		return count_open(census, event->data.sequence_start.anchor, error);
	case YAML_MAPPING_START_EVENT:
		return count_open(census, event->data.mapping_start.anchor, error);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		count_close(census);
		return 0;
	default:
		return 0;
	}
}

static void start_parser(yaml_parser_t *parser, const struct source *source)
{
	must(yaml_parser_initialize(parser) ? parser : NULL);
	yaml_parser_set_input_string(parser, source->bytes, source->length);
}

static int check_limits(const char *path, const struct source *source, struct error *error)
{
	CLEANUP(yaml_parser_delete) yaml_parser_t parser = {0};
	json_auto_t *sizes = must(json_object());
	struct census census = {.sizes = sizes};

	start_parser(&parser, source);
	for (;;) {
		CLEANUP(yaml_event_delete) yaml_event_t event = {0};

		if (!yaml_parser_parse(&parser, &event))
			return syntax_error(path, source, &parser, error);
		if (event.type == YAML_STREAM_END_EVENT)
			return 0;
		if (count_event(&census, &event, error))
			return blame_mark(path, event.start_mark, error);
	}
}

int document_read(const char *path, struct document *document, struct error *error)
{
	CLEANUP(source_clear) struct source source = {0};
	CLEANUP(yaml_parser_delete) yaml_parser_t parser = {0};

	document->path = path;
	if (read_source(path, &source, error) || check_limits(path, &source, error))
		return -EINVAL;
	start_parser(&parser, &source);
	if (!yaml_parser_load(&parser, &document->yaml))
		return syntax_error(path, &source, &parser, error);
	return 0;
}

void document_clear(struct document *document)
{
	yaml_document_delete(&document->yaml);
}

const yaml_node_t *document_root(const struct document *document)
{
	return yaml_document_get_root_node((yaml_document_t *)&document->yaml);
}

const yaml_node_t *document_node(const struct document *document, int id)
{
	return &document->yaml.nodes.start[id - 1];
}

const char *node_text(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

bool node_is_null(const yaml_node_t *node)
{
	const char *text = node_text(node);

	return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
}
