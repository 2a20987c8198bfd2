/* Reads a circuit's `fallback-file`, and names its type. */
#include "daemon/fallback_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "core/plan.h"

#define UNREADABLE "cannot be read: %m; correct the path"

/* A file in a closed folder is private, whatever its own mode. */
static bool is_public(const char *link, const struct stat *file)
{
	AUTO_FREE char *path = realpath(link, NULL);
	struct stat folder;
	char *slash;

	if (!path || !(file->st_mode & S_IROTH))
		return false;
	while ((slash = strrchr(path, '/')) != path) {
		*slash = '\0';
		if (stat(path, &folder) || !(folder.st_mode & S_IXOTH))
			return false;
	}
	return true;
}

static int read_file(const char *path, bool must_be_public, struct fallback_file *file,
		     struct error *error)
{
	/* To open a device may set it off. The link stays with the file that is checked. */
	AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
	AUTO_FREE char *link = NULL;
	AUTO_CLOSE int fd = -1;
	struct stat status;
	ssize_t size;

	if (handle < 0 || fstat(handle, &status))
		return error_set(error, -EINVAL, UNREADABLE);
	if (!S_ISREG(status.st_mode) || status.st_size > FALLBACK_FILE_MAX)
		return error_set(error, -EINVAL, "is %s; give a file of up to 1MiB",
				 S_ISREG(status.st_mode) ? "too large" : "not a regular file");
	link = text_printf("/proc/self/fd/%d", handle);
	/* Or else the group's members could read any of root's files through it. */
	if (must_be_public && !is_public(link, &status))
		return error_set(
			error, -EINVAL,
			"must be readable by all while socket-group is set; use chmod o+r, and o+x on its folders");
	free(file->content);
	file->content = must(malloc(status.st_size + 1));
	fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	size = fd < 0 ? -1 : read(fd, file->content, status.st_size);
	file->size = size < 0 ? 0 : size;
	return size < 0 ? error_set(error, -EINVAL, UNREADABLE) : 0;
}

int fallback_file_read(const struct agent *agent, const struct circuit_config *circuit,
		       struct fallback_file *file, struct error *error)
{
	const char *path = circuit->settings.fallback_file;

	if (!path || !read_file(path, agent->running->agent.socket_group, file, error))
		return 0;
	error_prefix(error, -EINVAL, "fallback-file %s ", path);
	return circuit_config_blame(circuit, error);
}

const char *fallback_file_type(const char *path)
{
	static const char *const types[][2] = {
		{".json", "application/json"}, {".html", "text/html; charset=utf-8"},
		{".xml", "application/xml"},   {".txt", "text/plain; charset=utf-8"},
		{".js", "text/javascript"},    {".css", "text/css"},
		{".svg", "image/svg+xml"},     {".png", "image/png"},
		{".jpg", "image/jpeg"},	       {".gif", "image/gif"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcasecmp(strrchr(path, '.') ?: "", types[i][0]))
			return types[i][1];
	return "application/octet-stream";
}
