"""The handler through which XLA calls a kernel on a CPU, and shares its programs among the threads of XLA's pool."""

# In bytes, from jaxlib's `xla/ffi/api/c_api.h`, with which a test compares them. Names leave out "XLA_FFI_".
OFFSETS = {
    "CallFrame": {"extension_start": 8, "api": 16, "ctx": 24, "args": 40, "rets": 80},
    "Args": {"args": 32},
    "Rets": {"rets": 32},
    "Buffer": {"data": 24},
    "Metadata_Extension": {"metadata": 24},
    "Metadata": {"api_version": 8},
    "Api_Version": {"major_version": 16, "minor_version": 20},
    "Api": {"XLA_FFI_Error_Create": 48, "XLA_FFI_Error_Destroy": 64, "XLA_FFI_ThreadPool_Schedule": 136},
    "Error_Create_Args": {"message": 16, "errc": 24},
    "Error_Destroy_Args": {"error": 16},
    "ThreadPool_Schedule_Args": {"ctx": 16, "task": 24, "data": 32},
}
SIZES = {"Error_Create_Args": 32, "Error_Destroy_Args": 24, "ThreadPool_Schedule_Args": 40}
EXTENSION_TYPE_OFFSET = 8
METADATA_EXTENSION = 1
CANCELLED = 1
API_VERSION = 0, 3  # That of the oldest JAX that we support.

# A job is on the heap, since a thread of the pool may get to it after the call has returned. Its last owner frees it.
# The caller takes programs too, and waits only for those that others have begun, so a busy pool cannot block it.
_RUNTIME = """
%Job = type {{i32, i32, i32, i32, [{buffers} x ptr]}}  ; programs, taken, finished, owners, buffers
@stop = global i32 0  ; See `_interrupt`.
@stopped = private constant [18 x i8] c"Stopped by Ctrl-C\\00"
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @sched_yield()

define internal void @wait(ptr %counter, i32 %least) {{
  br label %test
test:
  %count = load atomic i32, ptr %counter acquire, align 4
  %reached = icmp sge i32 %count, %least
  br i1 %reached, label %end, label %again
again:
  call i32 @sched_yield()
  br label %test
end:
  ret void
}}

define internal void @work(ptr %job) noinline {{
  %programs = load i32, ptr %job
  %taken = getelementptr %Job, ptr %job, i32 0, i32 1
  %finished = getelementptr %Job, ptr %job, i32 0, i32 2
  %buffers = getelementptr %Job, ptr %job, i32 0, i32 4
  %share = lshr i32 %programs, 10
  %at_once = add i32 %share, 1
  br label %take
take:
  %first = atomicrmw add ptr %taken, i32 %at_once monotonic
  %left = sub i32 %programs, %first
  %count = call i32 @llvm.smin(i32 %left, i32 %at_once)
  %any = icmp sgt i32 %count, 0
  br i1 %any, label %run, label %end
run:
  %done = phi i32 [0, %take], [%next, %run]
  %program = add i32 %first, %done
  call void @program(ptr %buffers, i32 %program)
  %next = add i32 %done, 1
  %more = icmp slt i32 %next, %count
  br i1 %more, label %run, label %report
report:
  atomicrmw add ptr %finished, i32 %count release
  br label %take
end:
  ret void
}}

define internal void @disown(ptr %job) {{
  %owners = getelementptr %Job, ptr %job, i32 0, i32 3
  %before = atomicrmw sub ptr %owners, i32 1 acq_rel
  %last = icmp eq i32 %before, 1
  br i1 %last, label %free, label %end
free:
  call void @free(ptr %job)
  br label %end
end:
  ret void
}}

define internal void @help(ptr %job) {{
  call void @work(ptr %job)
  call void @disown(ptr %job)
  ret void
}}

define internal ptr @field(ptr %structure, i64 %offset) alwaysinline {{
  %at = getelementptr i8, ptr %structure, i64 %offset
  %value = load ptr, ptr %at
  ret ptr %value
}}

define internal void @set(ptr %structure, i64 %offset, ptr %value) alwaysinline {{
  %at = getelementptr i8, ptr %structure, i64 %offset
  store ptr %value, ptr %at
  ret void
}}

define internal void @schedule(ptr %frame, ptr %job) {{
  %api = call ptr @field(ptr %frame, i64 {CallFrame[api]})
  %context = call ptr @field(ptr %frame, i64 {CallFrame[ctx]})
  %request = alloca [5 x i64]
  store [5 x i64] [i64 {sizes[ThreadPool_Schedule_Args]}, i64 0, i64 0, i64 0, i64 0], ptr %request
  call void @set(ptr %request, i64 {ThreadPool_Schedule_Args[ctx]}, ptr %context)
  call void @set(ptr %request, i64 {ThreadPool_Schedule_Args[task]}, ptr @help)
  call void @set(ptr %request, i64 {ThreadPool_Schedule_Args[data]}, ptr %job)
  %schedule = call ptr @field(ptr %api, i64 {Api[XLA_FFI_ThreadPool_Schedule]})
  %error = call ptr %schedule(ptr %request)
  %scheduled = icmp eq ptr %error, null
  br i1 %scheduled, label %end, label %no_pool
no_pool:
  store i64 {sizes[Error_Destroy_Args]}, ptr %request
  call void @set(ptr %request, i64 {Error_Destroy_Args[error]}, ptr %error)
  %destroy = call ptr @field(ptr %api, i64 {Api[XLA_FFI_Error_Destroy]})
  call void %destroy(ptr %request)
  call void @disown(ptr %job)
  br label %end
end:
  ret void
}}

define internal ptr @cancelled(ptr %frame) {{
  %api = call ptr @field(ptr %frame, i64 {CallFrame[api]})
  %request = alloca [4 x i64]
  store [4 x i64] [i64 {sizes[Error_Create_Args]}, i64 0, i64 0, i64 0], ptr %request
  call void @set(ptr %request, i64 {Error_Create_Args[message]}, ptr @stopped)
  %code = getelementptr i8, ptr %request, i64 {Error_Create_Args[errc]}
  store i32 {cancelled}, ptr %code
  %create = call ptr @field(ptr %api, i64 {Api[XLA_FFI_Error_Create]})
  %error = call ptr %create(ptr %request)
  ret ptr %error
}}

define internal ptr @data(ptr %frame, i64 %list, i64 %number) alwaysinline {{
  %items = call ptr @field(ptr %frame, i64 %list)
  %offset = mul i64 %number, 8
  %item = call ptr @field(ptr %items, i64 %offset)
  %data = call ptr @field(ptr %item, i64 {Buffer[data]})
  ret ptr %data
}}

define ptr @handler(ptr %frame) {{
  %extension = call ptr @field(ptr %frame, i64 {CallFrame[extension_start]})
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %begin, label %extended
extended:
  %type.at = getelementptr i8, ptr %extension, i64 {extension_type}
  %type = load i32, ptr %type.at
  %asks_version = icmp eq i32 %type, {metadata_extension}
  br i1 %asks_version, label %describe, label %begin
describe:
  %metadata = call ptr @field(ptr %extension, i64 {Metadata_Extension[metadata]})
  %version = getelementptr i8, ptr %metadata, i64 {Metadata[api_version]}
  %major = getelementptr i8, ptr %version, i64 {Api_Version[major_version]}
  %minor = getelementptr i8, ptr %version, i64 {Api_Version[minor_version]}
  store i32 {version[0]}, ptr %major
  store i32 {version[1]}, ptr %minor
  ret ptr null
begin:
  %stop = load atomic i32, ptr @stop monotonic, align 4
  %wanted = icmp eq i32 %stop, 0
  br i1 %wanted, label %execute, label %cancel
cancel:
  %error = call ptr @cancelled(ptr %frame)
  ret ptr %error
execute:
  %job = call ptr @calloc(i64 {job_words}, i64 8)
  %buffers = getelementptr %Job, ptr %job, i32 0, i32 4
{fill_buffers}
  %counts = call ptr @data(ptr %frame, i64 {arguments}, i64 0)
  %programs = load i32, ptr %counts
  %threads.at = getelementptr i32, ptr %counts, i32 1
  %threads = load i32, ptr %threads.at
  %numbers = getelementptr i64, ptr %counts, i32 1
  call void @set(ptr %buffers, i64 {numbers_offset}, ptr %numbers)
  store i32 %programs, ptr %job
  %owners = getelementptr %Job, ptr %job, i32 0, i32 3
  store i32 %threads, ptr %owners
  br label %test
test:
  %thread = phi i32 [1, %execute], [%next, %ask]
  %more = icmp slt i32 %thread, %threads
  br i1 %more, label %ask, label %work
ask:
  call void @schedule(ptr %frame, ptr %job)
  %next = add i32 %thread, 1
  br label %test
work:
  call void @work(ptr %job)
  %finished = getelementptr %Job, ptr %job, i32 0, i32 2
  call void @wait(ptr %finished, i32 %programs)
  call void @disown(ptr %job)
  ret ptr null
}}
"""


def handler(inputs: int, outputs: int) -> str:
    """LLVM's text for `@handler`, which calls `@program`, and for the `@wait` that a program may call.

    The call's first argument holds the counts of programs and threads, as int32, and then the host numbers.
    """
    arguments = OFFSETS["CallFrame"]["args"] + OFFSETS["Args"]["args"]
    results = OFFSETS["CallFrame"]["rets"] + OFFSETS["Rets"]["rets"]
    places = [(arguments, 1 + number) for number in range(inputs)] + [(results, number) for number in range(outputs)]
    fill_buffers = "\n".join(
        f"  %data{buffer} = call ptr @data(ptr %frame, i64 {offset}, i64 {number})\n"
        f"  call void @set(ptr %buffers, i64 {8 * buffer}, ptr %data{buffer})"
        for buffer, (offset, number) in enumerate(places)
    )
    return _RUNTIME.format(
        **OFFSETS,
        sizes=SIZES,
        cancelled=CANCELLED,
        extension_type=EXTENSION_TYPE_OFFSET,
        metadata_extension=METADATA_EXTENSION,
        version=API_VERSION,
        arguments=arguments,
        buffers=len(places) + 1,
        job_words=len(places) + 3,
        numbers_offset=8 * len(places),
        fill_buffers=fill_buffers,
    )
