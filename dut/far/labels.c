#include "dut/far/labels.h"

#include "common/base/memory.h"

#include <string.h>

static constexpr int NO_CLASS = -1;

static bool read_label_tensor(const struct inputs *inputs, int class_count, int *labels, struct error *err)
{
    struct stored_tensor tensor;
    if (!safetensors_find_tensor(&inputs->file, "labels", &tensor, err))
        return false;
    if (tensor.count != (size_t)inputs->count)
        return fail(err, "%s: tensor 'labels' has %zu elements, but must have one for each of the %d inputs",
                    inputs->file.path, tensor.count, inputs->count);
    for (int i = 0; i < inputs->count; i++) {
        float label;
        dtype_decode_values(&label, tensor.bytes + i * dtype_get_size(tensor.type), tensor.type, 1);
        if (!(label >= 0 && label < (float)class_count && label == floorf(label)))
            return fail(err, "%s: labels[%d] is %g, but must be one of the model's class indices, 0 to %d",
                        inputs->file.path, i, label, class_count - 1);
        labels[i] = (int)label;
    }
    return true;
}

/* A label may list synonyms, as in "tabby, tabby cat". `name` must be all of it or the part before a comma, in any
 * case. */
static bool matches_label(const char *name, const char *label)
{
    const size_t length = strlen(name);
    return label && strncasecmp(label, name, length) == 0 && (label[length] == '\0' || label[length] == ',');
}

/* Returns the class whose index or label is `name`, or NO_CLASS unless there is exactly one. */
static int find_class_by_name(const struct model *model, int class_count, const char *name)
{
    double number;
    if (text_parse_number(name, &number))
        return number >= 0 && number < class_count && number == floor(number) ? (int)number : NO_CLASS;
    int found_class = NO_CLASS;
    for (int class_index = 0; class_index < class_count; class_index++) {
        if (!matches_label(name, model_get_class_label(model, class_index)))
            continue;
        if (found_class != NO_CLASS)
            return NO_CLASS;
        found_class = class_index;
    }
    return found_class;
}

/* Returns the last component of the path's directory, or "" if it has none. The caller frees it. */
static char *copy_parent_name(const char *path)
{
    const char *last_slash = strrchr(path, '/');
    if (!last_slash)
        return text_copy("");
    const char *previous_slash = memrchr(path, '/', last_slash - path);
    const char *start = previous_slash ? previous_slash + 1 : path;
    return text_format("%.*s", (int)(last_slash - start), start);
}

struct class_directory {
    char *name;
    int class_index;
};

struct directory_list {
    struct class_directory *items;
    size_t count;
};

/* Returns the index in `directories` of the directory that contains `path`, which is added if it is new. */
static size_t find_or_add_directory(struct directory_list *directories, const char *path)
{
    char *name = copy_parent_name(path);
    /* Files arrive grouped by directory, so search from the end. */
    for (size_t i = directories->count; i-- > 0;) {
        if (strcmp(directories->items[i].name, name) == 0) {
            free(name);
            return i;
        }
    }
    *APPEND(directories->items, directories->count) = (struct class_directory){.name = name};
    return directories->count - 1;
}

/* Numbers the directories in the order of their names, as torchvision's ImageFolder does. */
static void assign_classes_by_order(struct directory_list *directories)
{
    for (size_t i = 0; i < directories->count; i++) {
        int preceding_count = 0;
        for (size_t other = 0; other < directories->count; other++)
            preceding_count += strcmp(directories->items[other].name, directories->items[i].name) < 0;
        directories->items[i].class_index = preceding_count;
    }
}

/* Uses the directories' names if every one identifies a class. Otherwise there must be one directory for each class. */
static bool assign_classes(struct directory_list *directories, const struct model *model, int class_count,
                           struct error *err)
{
    const char *unmatched_name = nullptr;
    for (size_t i = 0; i < directories->count; i++) {
        struct class_directory *directory = &directories->items[i];
        directory->class_index = find_class_by_name(model, class_count, directory->name);
        if (directory->class_index == NO_CLASS)
            unmatched_name = directory->name;
    }
    if (!unmatched_name)
        return true;
    if (directories->count != (size_t)class_count)
        return fail(err,
                    "directory '%s' does not match exactly one class of the model; name each image directory after a "
                    "class label or index, provide one directory for each of the %d classes, or use --own-labels",
                    unmatched_name, class_count);
    assign_classes_by_order(directories);
    return true;
}

static bool read_directory_labels(const struct job *job, int class_count, int *labels, bool *has_labels,
                                  struct error *err)
{
    const struct file_list *files = &job->inputs.files;
    struct directory_list directories = {};
    size_t *directory_indices = memory_allocate_zeroed(files->count + 1, sizeof *directory_indices);
    for (size_t i = 0; i < files->count; i++)
        directory_indices[i] = find_or_add_directory(&directories, files->paths[i]);

    *has_labels = directories.count > 1;
    const bool ok = !*has_labels || assign_classes(&directories, &job->source.model, class_count, err);
    if (ok && *has_labels)
        for (size_t i = 0; i < files->count; i++)
            labels[i] = directories.items[directory_indices[i]].class_index;

    for (size_t i = 0; i < directories.count; i++)
        free(directories.items[i].name);
    free(directories.items);
    free(directory_indices);
    return ok;
}

bool labels_read_classes(const struct job *job, int *labels, bool *has_labels, struct error *err)
{
    const int class_count = tensor_get_dim(plan_get_output(&job->plan), -1);
    if (!safetensors_has_tensor(&job->inputs.file, "labels"))
        return read_directory_labels(job, class_count, labels, has_labels, err);
    *has_labels = true;
    return read_label_tensor(&job->inputs, class_count, labels, err);
}
