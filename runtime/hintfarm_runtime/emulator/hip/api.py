"""The functions that IREE's `hip` driver looks up, sorted by what the stand-in does with them."""

SUCCESS, LAUNCH_FAILURE, NOT_SUPPORTED = 0, 719, 801
MOST_ARGUMENTS = 11
MESSAGE_BYTES = 1024

# Each is sent to the emulator's process, where the named method of `Server` answers it.
RELAYED = {
    "hipGetDeviceCount": "count_devices",
    "hipDeviceGet": "get_device",
    "hipDeviceGetName": "get_name",
    "hipDeviceGetUuid": "get_uuid",
    "hipDeviceGetAttribute": "get_attribute",
    "hipMalloc": "allocate",
    "hipMallocManaged": "allocate",
    "hipHostMalloc": "allocate",
    "hipFree": "free",
    "hipHostFree": "free",
    "hipHostGetDevicePointer": "get_device_pointer",
    "hipMemcpy": "copy",
    "hipMemcpyAsync": "copy",
    "hipMemcpyHtoDAsync": "copy",
    "hipMemsetD8Async": "fill_bytes",
    "hipMemsetD16Async": "fill_halves",
    "hipMemsetD32Async": "fill_words",
    "hipModuleLoadData": "load",
    "hipModuleLoadDataEx": "load",
    "hipModuleUnload": "unload",
    "hipModuleGetFunction": "get_function",
    "hipFuncGetAttribute": "get_function_attribute",
    "hipModuleLaunchKernel": "launch",
}

# There is one device, and every call has finished when it returns, so these have nothing to do.
IDLE = (
    "hipInit",
    "hipSetDevice",
    "hipGetLastError",
    "hipCtxGetCurrent",
    "hipCtxSetCurrent",
    "hipCtxPushCurrent",
    "hipCtxPopCurrent",
    "hipDevicePrimaryCtxRetain",
    "hipDevicePrimaryCtxRelease",
    "hipEventCreate",
    "hipEventCreateWithFlags",
    "hipEventDestroy",
    "hipEventQuery",
    "hipEventRecord",
    "hipEventSynchronize",
    "hipStreamCreateWithFlags",
    "hipStreamDestroy",
    "hipStreamSynchronize",
    "hipStreamWaitEvent",
    "hipHostRegister",
    "hipHostUnregister",
    "hipMemPrefetchAsync",
    "hipFuncSetAttribute",
)

# The driver needs these to exist, and calls them only for graphs, pools, tracing and several devices.
UNSUPPORTED = (
    "hipDeviceCanAccessPeer",
    "hipDeviceEnablePeerAccess",
    "hipGetDeviceProperties",
    "hipEventElapsedTime",
    "hipGraphAddEmptyNode",
    "hipGraphAddEventRecordNode",
    "hipGraphAddKernelNode",
    "hipGraphAddMemsetNode",
    "hipGraphCreate",
    "hipGraphDestroy",
    "hipGraphExecDestroy",
    "hipGraphInstantiate",
    "hipGraphLaunch",
    "hipLaunchHostFunc",
    "hipLaunchKernel",
    "hipMallocAsync",
    "hipFreeAsync",
    "hipMallocFromPoolAsync",
    "hipMemPoolCreate",
    "hipMemPoolDestroy",
    "hipMemPoolGetAttribute",
    "hipMemPoolSetAttribute",
    "hipMemPoolTrimTo",
    "hipMemset",
    "hipMemsetAsync",
    "hipModuleGetGlobal",
)
