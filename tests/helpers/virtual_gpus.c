// Shows one GPU to a program as VIRTUAL_GPUS devices, each a CUDA context of its own, so that code
// for several devices really runs. Contexts take turns on the card: results count, times do not.
// VIRTUAL_PEERS=0 makes the devices report no peer access.
// virtual.py builds it and sets the variables.
#define _GNU_SOURCE
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *lookup(void *library, const char *name) {
  static void *(*real)(void *, const char *);
  if (!real) real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return real(library, name);
}
static void *in(const char *library, const char *name) { return lookup(dlopen(library, RTLD_LAZY), name); }
#define REAL(library, f, name) ({ static __typeof__(&f) p; if (!p) p = in(library, name); p; })
#define TEXT(f) #f
#define EXPANDED(f) TEXT(f)
#define DRIVER(f) REAL("libcuda.so.1", f, TEXT(f))
#define RUNTIME(f) REAL("libcudart.so." EXPANDED(CUDA_MAJOR), f, TEXT(f))

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
static int count(void) { return setting("VIRTUAL_GPUS", 2); }

static CUcontext contexts[16];
static int made;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static CUcontext context(int device) {
  pthread_mutex_lock(&lock);
  if (!contexts[device]) {
    CUresult failed;
    DRIVER(cuInit)(0);
    if (!made++) {  // NCCL knows only the primary context, and refuses two ranks on one card of one host
      char host[32];
      failed = DRIVER(cuDevicePrimaryCtxRetain)(&contexts[device], 0);
      snprintf(host, sizeof host, "virtual-%d", getpid());
      setenv("NCCL_HOSTID", host, 1);
    } else {
      CUcontext popped;
      failed = DRIVER(cuCtxCreate)(&contexts[device], NULL, 0, 0);
      DRIVER(cuCtxPopCurrent)(&popped);
    }
    if (failed) {  // going on would put this device's streams into another's context
      fprintf(stderr, "virtual GPU %d has no context (error %d): the card may hold too many\n", device, failed);
      _exit(1);
    }
  }
  pthread_mutex_unlock(&lock);
  return contexts[device];
}
static int device_of(CUcontext wanted) {
  for (int device = 0; wanted && device < count(); device++)
    if (contexts[device] == wanted) return device;
  return -1;
}

cudaError_t cudaGetDeviceCount(int *n) {
  cudaError_t status = RUNTIME(cudaGetDeviceCount)(n);
  if (!status) *n = count();
  return status;
}
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= count()) return cudaErrorInvalidDevice;
  return (cudaError_t)DRIVER(cuCtxSetCurrent)(context(device));
}
cudaError_t cudaGetDevice(int *device) {
  CUcontext current = NULL;
  DRIVER(cuCtxGetCurrent)(&current);
  if (current && !made) context(0);  // the runtime made the primary context by itself
  *device = device_of(current) < 0 ? 0 : device_of(current);
  return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  cudaError_t status = RUNTIME(cudaGetDeviceProperties)(properties, 0);
  properties->uuid.bytes[0] ^= 1 + device;  // no device is taken for the card that NVML lists
  strcpy(properties->name, "virtual GPU");
  return status;
}
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int device) {
  return RUNTIME(cudaDeviceGetAttribute)(value, which, 0);
}
cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
  *can = device != peer && setting("VIRTUAL_PEERS", 1);
  return cudaSuccess;
}
// The driver refuses peer access between contexts of one card, so a missing call goes unnoticed.
// These two only keep count, and hold each device to PCIe's eight peers.
static unsigned long enabled_peers[64];
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  int device;
  cudaGetDevice(&device);
  if (!setting("VIRTUAL_PEERS", 1)) return cudaErrorPeerAccessUnsupported;
  if (enabled_peers[device] >> peer & 1) return cudaErrorPeerAccessAlreadyEnabled;
  if (__builtin_popcountl(enabled_peers[device]) == 8) return cudaErrorTooManyPeers;
  enabled_peers[device] |= 1ul << peer;
  return cudaSuccess;
}
cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  int device;
  cudaGetDevice(&device);
  if (!(enabled_peers[device] >> peer & 1)) return cudaErrorPeerAccessNotEnabled;
  enabled_peers[device] &= ~(1ul << peer);
  return cudaSuccess;
}
cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t n, cudaStream_t stream) {
  return (cudaError_t)DRIVER(cuMemcpyPeerAsync)((CUdeviceptr)to, context(to_device), (CUdeviceptr)from, context(from_device), n, stream);
}
cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *found, const void *pointer) {
  CUcontext owner;
  cudaError_t status = RUNTIME(cudaPointerGetAttributes)(found, pointer);
  if (!status && found->type == cudaMemoryTypeDevice &&
      !DRIVER(cuPointerGetAttribute)(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, (CUdeviceptr)pointer) && device_of(owner) >= 0)
    found->device = device_of(owner);
  return status;
}

CUresult cuDeviceGet(CUdevice *handle, int device) { *handle = device; return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  return DRIVER(cuDeviceGetAttribute)(value, which, 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *retained, CUdevice device) { *retained = context(device); return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  if (!made && !device) return DRIVER(cuDevicePrimaryCtxGetState)(0, flags, active);
  *flags = 0, *active = contexts[device] != NULL;
  return CUDA_SUCCESS;
}

static int nvml_count(unsigned *n) { *n = count(); return 0; }
static int nvml_handle(unsigned index, void **handle) {
  return ((int (*)(unsigned, void **))in("libnvidia-ml.so.1", "nvmlDeviceGetHandleByIndex_v2"))(0, handle);
}

// PyTorch and ctypes look these up by name, which goes around LD_PRELOAD. NVIDIA's own libraries see the real card.
void *dlsym(void *library, const char *name) {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  if (!strstr(caller.dli_fname, "/libcu") && !strstr(caller.dli_fname, "/libnccl") && !strstr(caller.dli_fname, "/libnvidia")) {
#define OURS(f) if (!strcmp(name, TEXT(f))) return (void *)f;
    OURS(cudaGetDeviceCount) OURS(cudaSetDevice) OURS(cudaGetDevice) OURS(cudaDeviceCanAccessPeer)
    OURS(cudaDeviceEnablePeerAccess) OURS(cudaDeviceDisablePeerAccess)
    OURS(cudaMemcpyPeerAsync) OURS(cudaDeviceGetAttribute)
    OURS(cuDeviceGet) OURS(cuDeviceGetAttribute) OURS(cuDevicePrimaryCtxRetain) OURS(cuDevicePrimaryCtxGetState)
    if (!strcmp(name, "nvmlDeviceGetCount_v2")) return nvml_count;
    if (!strcmp(name, "nvmlDeviceGetHandleByIndex_v2")) return nvml_handle;
  }
  return lookup(library, name);
}
