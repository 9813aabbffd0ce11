#include "dut/workload/backend_loader.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "dut/engine/cpu/cpu.h"

#include <dlfcn.h>
#include <stdlib.h>

static const struct backend *load_cuda_plugin(const char *path, struct error *err)
{
    if (!path_exists(path)) {
        error_set(err,
                  "no GPU can be used: this build has no CUDA backend ('%s' does not exist); build the plugin in "
                  "dut/engine/cuda, or build beamrig again with nvcc on the PATH",
                  path);
        return nullptr;
    }
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct backend *backend = plugin ? dlsym(plugin, "cuda_backend") : nullptr;
    if (!backend) {
        error_set(err, "no GPU can be used: cannot load the CUDA backend: %s", dlerror());
        return nullptr;
    }
    if (backend->interface_version != BACKEND_INTERFACE_VERSION) {
        error_set(err,
                  "no GPU can be used: the CUDA backend '%s' was built for another version of beamrig; "
                  "build it again from the sources of beamrig " BEAMRIG_VERSION,
                  path);
        return nullptr;
    }
    return backend;
}

const struct backend *backend_load(const char *device, struct error *err)
{
    if (text_equals(device, "cpu"))
        return &cpu_backend;
    if (!text_equals(device, "cuda")) {
        error_set(err, "unknown device '%s'; choose cpu or cuda", device);
        return nullptr;
    }
    char *path = path_resolve_from_program("../lib/beamrig/cuda.so");
    const struct backend *backend = load_cuda_plugin(path, err);
    free(path);
    return backend;
}
