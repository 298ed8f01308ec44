"""The Python worker's reader of torch.profiler's records."""

from ksweep._worker import tracing


def test_lost_kernel_records_are_never_silent():
    def event(category, name, number):
        fields = {"ts": 10.5 + number, "dur": 0.25, "tid": 7, "args": {"correlation": number}}
        return {"cat": category, "name": name} | fields

    launches = [event("cuda_runtime", "cudaLaunchKernel", i) for i in range(50)]
    kernels = [event("kernel", "k", i) for i in range(50)]
    whole = tracing.read_kernels(launches + kernels)
    assert (whole["status"], whole["events"][1]) == (tracing.COMPLETE, [0, 0, 1000, 250, 7, 0, 0])
    assert tracing.read_kernels(launches + kernels[3:])["reason"] == "47 records for 50 launches"
    assert tracing.read_kernels([])["status"] == tracing.UNAVAILABLE
