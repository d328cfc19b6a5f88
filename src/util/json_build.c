/*
 * Makes objects and arrays out of values that are jsonb already.  pushJsonbValue() would take each
 * value apart and put it together again, although a container's bytes are the same wherever it
 * stands.  So these copy them, behind a header in the stored format that utils/jsonb.h describes.
 */
#include "postgres.h"

#include "util/json.h"

/* How much a buffer's objects can grow in front of their lasting members before those must move. */
#define HEADROOM 8192

/* A key, a value or an element. */
typedef struct Child
{
	JEntry type;
	const char *bytes;
	size_t size;
	bool lasting;
	size_t offset; /* from the start of the whole, once it is laid out */
} Child;

typedef struct Pair
{
	Child key;
	Child value;
	int place;
} Pair;

typedef struct Container
{
	uint32 header;
	Child *children;
	int count;
	size_t size;
} Container;

static Child
child_of(const JsonbValue *value)
{
	JsonbValue scalar;

	switch (value->type)
	{
		case jbvNull:
			return (Child){JENTRY_ISNULL, ""};
		case jbvBool:
			return (Child){value->val.boolean ? JENTRY_ISBOOL_TRUE : JENTRY_ISBOOL_FALSE, ""};
		case jbvString:
			return (Child){JENTRY_ISSTRING, value->val.string.val, value->val.string.len};
		case jbvNumeric:
			return (Child){JENTRY_ISNUMERIC, (const char *) value->val.numeric,
						   VARSIZE_ANY(value->val.numeric)};
		case jbvBinary:
			if (JsonbExtractScalar(value->val.binary.data, &scalar))
				return child_of(&scalar);
			return (Child){JENTRY_ISCONTAINER, (const char *) value->val.binary.data,
						   value->val.binary.len};
		default:
			scalar = json_value(JsonbValueToJsonb(unconstify(JsonbValue *, value)));
			return child_of(&scalar);
	}
}

static size_t
header_size(int children)
{
	return offsetof(Jsonb, root.children) + children * sizeof(JEntry);
}

static Container
lay_out(uint32 header, Child *children, int count)
{
	size_t end = header_size(count);

	for (Child *child = children; child < children + count; child++)
	{
		bool aligned = child->type == JENTRY_ISNUMERIC || child->type == JENTRY_ISCONTAINER;

		child->offset = aligned ? INTALIGN(end) : end;
		end = child->offset + child->size;
	}
	if (end > JENTRY_OFFLENMASK)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a JSON value would be larger than %d bytes", JENTRY_OFFLENMASK));
	return (Container){header, children, count, end};
}

/* The order in which jsonb keeps keys. */
static int
compare_keys(const Child *a, const Child *b)
{
	return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->bytes, b->bytes, a->size);
}

static int
compare_pairs(const Pair *a, const Pair *b)
{
	int order = compare_keys(&a->key, &b->key);

	return order != 0 ? order : a->place - b->place;
}

/* The server's qsort() would swap them byte by byte. */
#define ST_SORT sort_pairs
#define ST_ELEMENT_TYPE Pair
#define ST_COMPARE(a, b) compare_pairs(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static Container
lay_out_pairs(Pair *pairs, int count)
{
	int kept = 0;

	sort_pairs(pairs, count);
	for (int i = 0; i < count; i++)
		if (i == count - 1 || compare_keys(&pairs[i].key, &pairs[i + 1].key) != 0)
			pairs[kept++] = pairs[i];

	Child *children = palloc(sizeof(Child) * 2 * kept);

	for (int i = 0; i < kept; i++)
	{
		children[i] = pairs[i].key;
		children[kept + i] = pairs[i].value;
	}
	pfree(pairs);
	return lay_out(JB_FOBJECT | kept, children, 2 * kept);
}

static Container
lay_out_members(const JsonMember *members, int count)
{
	Pair *pairs = palloc(count * sizeof(Pair));

	for (int i = 0; i < count; i++)
	{
		pairs[i] = (Pair){{JENTRY_ISSTRING, members[i].key, strlen(members[i].key)},
						  child_of(&members[i].value),
						  i};
		pairs[i].value.lasting = members[i].lasting && pairs[i].value.type == JENTRY_ISCONTAINER;
	}
	return lay_out_pairs(pairs, count);
}

/* A child with no bytes is in its place already.  Padding counts as part of the next child. */
static Jsonb *
write_container(Container container, char *start)
{
	Jsonb *json = (Jsonb *) start;
	size_t first = header_size(container.count);
	size_t end = first;

	SET_VARSIZE(json, container.size);
	json->root.header = container.header;
	for (int i = 0; i < container.count; i++)
	{
		const Child *child = &container.children[i];
		size_t next = child->offset + child->size;

		memset(start + end, 0, child->offset - end);
		if (child->bytes)
			memcpy(start + child->offset, child->bytes, child->size);
		json->root.children[i] =
			child->type |
			(i % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (next - first) : next - end);
		end = next;
	}
	pfree(container.children);
	return json;
}

static Jsonb *
make(Container container)
{
	return write_container(container, palloc(container.size));
}

Jsonb *
json_object_of(const JsonMember *members, int count)
{
	return make(lay_out_members(members, count));
}

/* Keys and values alternate. */
Jsonb *
json_object_of_pairs(const JsonbValue *items, int count)
{
	Pair *pairs = palloc(count * sizeof(Pair));

	for (int i = 0; i < count; i++, items += 2)
		pairs[i] = (Pair){child_of(&items[0]), child_of(&items[1]), i};
	return make(lay_out_pairs(pairs, count));
}

Jsonb *
json_array_of(const JsonbValue *elements, int count)
{
	Child *children = palloc(count * sizeof(Child));

	for (int i = 0; i < count; i++)
		children[i] = child_of(&elements[i]);
	return make(lay_out(JB_FARRAY | count, children, count));
}

/* NULL if the buffer's last object did not have it. */
static char *
last_place(const JsonBuffer *buffer, const Child *child)
{
	for (size_t i = 0; child->lasting && i < lengthof(buffer->placed); i++)
		if (buffer->placed[i].from == child->bytes)
			return buffer->placed[i].to;
	return NULL;
}

/* Where the object must start for its largest lasting member to stay, if it fits there. */
static char *
find_start(JsonBuffer *buffer, const Container *object)
{
	const Child *largest = NULL;

	for (const Child *child = object->children; child < object->children + object->count; child++)
		if (last_place(buffer, child) && (!largest || child->size > largest->size))
			largest = child;

	ptrdiff_t start =
		largest ? last_place(buffer, largest) - buffer->bytes - (ptrdiff_t) largest->offset : -1;

	if (start >= 0 && start + object->size <= buffer->size)
		return buffer->bytes + start;
	memset(buffer->placed, 0, sizeof(buffer->placed));
	if (buffer->size < HEADROOM + object->size)
	{
		size_t size = HEADROOM + object->size + Max(HEADROOM, object->size / 2);
		char *bytes = MemoryContextAlloc(buffer->context, size);

		if (buffer->bytes)
			pfree(buffer->bytes);
		buffer->bytes = bytes;
		buffer->size = size;
	}
	return buffer->bytes + HEADROOM;
}

Jsonb *
json_object_in(JsonBuffer *buffer, const JsonMember *members, int count)
{
	Container object = lay_out_members(members, count);
	char *start = find_start(buffer, &object);
	JsonBuffer before = *buffer;
	size_t placed = 0;

	memset(buffer->placed, 0, sizeof(buffer->placed));
	for (Child *child = object.children; child < object.children + object.count; child++)
	{
		if (!child->lasting || placed == lengthof(buffer->placed))
			continue;
		buffer->placed[placed].from = child->bytes;
		buffer->placed[placed++].to = start + child->offset;
		if (last_place(&before, child) == start + child->offset)
			child->bytes = NULL;
	}
	return write_container(object, start);
}

static int
add_pairs(Pair *pairs, int count, Jsonb *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbIteratorToken token;
	JsonbValue value;

	Assert(JB_ROOT_IS_OBJECT(object));
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_KEY)
			pairs[count] = (Pair){child_of(&value), .place = count};
		else if (token == WJB_VALUE)
			pairs[count++].value = child_of(&value);
	return count;
}

/* Where both objects have a member, the second's stands. */
Jsonb *
json_merged(Jsonb *first, Jsonb *second)
{
	Pair *pairs = palloc((JB_ROOT_COUNT(first) + JB_ROOT_COUNT(second)) * sizeof(Pair));

	return make(lay_out_pairs(pairs, add_pairs(pairs, add_pairs(pairs, 0, first), second)));
}

/* A copy of the object with one member set. */
Jsonb *
json_with(Jsonb *object, const char *key, JsonbValue value)
{
	Jsonb *member = json_object_of(&(JsonMember){key, value}, 1);

	return object ? json_merged(object, member) : member;
}

/* A copy of the object without one member. */
Jsonb *
json_without(Jsonb *object, const char *key)
{
	Pair *pairs = palloc(JB_ROOT_COUNT(object) * sizeof(Pair));
	Child unwanted = {JENTRY_ISSTRING, key, strlen(key)};
	int count = add_pairs(pairs, 0, object);
	int kept = 0;

	for (int i = 0; i < count; i++)
		if (compare_keys(&pairs[i].key, &unwanted) != 0)
			pairs[kept++] = pairs[i];
	return make(lay_out_pairs(pairs, kept));
}

/* A copy of the array with one more element.  NULL stands for an empty array, or no element. */
Jsonb *
json_appended(Jsonb *array, Jsonb *element)
{
	int count = array ? (int) JB_ROOT_COUNT(array) : 0;
	JsonbValue *elements = palloc((count + 1) * sizeof(JsonbValue));

	for (int i = 0; i < count; i++)
		elements[i] = *getIthJsonbValueFromContainer(&array->root, i);
	if (element)
		elements[count++] = json_value(element);
	return json_array_of(elements, count);
}
