/*
 * The part of the CUDA driver API that Wattshed calls. Nothing here waits for a GPU.
 * tests/abi/check.c holds all of it against NVIDIA's cuda.h.
 */
#pragma once

#include <stddef.h>

/* clang-format off */
#define CUDA_CONSTANTS(X) \
    X(CUDA_SUCCESS, 0) \
    X(CUDA_ERROR_INVALID_VALUE, 1) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_NOT_INITIALIZED, 3) \
    X(CUDA_ERROR_DEINITIALIZED, 4) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CUDA_ERROR_INVALID_DEVICE, 101) \
    X(CUDA_ERROR_INVALID_CONTEXT, 201) \
    X(CUDA_ERROR_INVALID_PTX, 218) \
    X(CUDA_ERROR_INVALID_HANDLE, 400) \
    X(CUDA_ERROR_NOT_FOUND, 500) \
    X(CUDA_ERROR_NOT_READY, 600) \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901) \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0) \
    X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) \
    X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0) \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_EVENT_DEFAULT, 0)

/* Each of these returns CUresult. */
#define CUDA_FUNCTIONS(X) \
    X(cuCtxGetCurrent, CUcontext *) \
    X(cuCtxSetCurrent, CUcontext) \
    X(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *) \
    X(cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *) \
    X(cuEventCreate, CUevent *, unsigned) \
    X(cuEventDestroy_v2, CUevent) \
    X(cuEventRecord, CUevent, CUstream) \
    X(cuEventQuery, CUevent) \
    X(cuEventElapsedTime, float *, CUevent, CUevent)

/* These tell which GPU is which, and a driver may lack them. */
#define CUDA_DEVICE_FUNCTIONS(X) \
    X(cuInit, unsigned) \
    X(cuDeviceGetCount, int *) \
    X(cuDeviceGet, CUdevice *, int) \
    X(cuCtxGetDevice, CUdevice *) \
    X(cuDeviceGetUuid_v2, CUuuid *, CUdevice)

/* Only Wattshed's own load needs these. */
#define CUDA_LOAD_FUNCTIONS(X) \
    X(cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
    X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    X(cuCtxGetStreamPriorityRange, int *, int *) \
    X(cuStreamCreateWithPriority, CUstream *, unsigned, int) \
    X(cuModuleLoadData, CUmodule *, const void *) \
    X(cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    X(cuMemAlloc_v2, CUdeviceptr *, size_t) \
    X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, CUstream, void **, void **)
/* clang-format on */

struct cuda_uuid {
    char bytes[16];
};

#ifndef VENDOR_HEADERS
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct cuda_uuid CUuuid;
typedef unsigned long long CUdeviceptr;
typedef int CUdevice;
typedef unsigned CUresult, CUstreamCaptureMode, CUstreamCaptureStatus, CUdevice_attribute;

#define X(name, value) name = (value),
enum { CUDA_CONSTANTS(X) };
#undef X
#endif
