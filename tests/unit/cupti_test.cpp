// The real tracer and the real cuptiActivityGetNextRecord. The calls that need a driver are defined
// here, and so take the place of the library's.

#include <cupti.h>
#include <gmock/gmock.h>

#include <cstring>

#include "profiling/cupti/tracer.h"

namespace {

struct StandInCupti {
  CUptiResult subscription = CUPTI_SUCCESS;
  CUptiResult enabling = CUPTI_SUCCESS;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> enabled;
  bool subscribed = false;
  std::size_t dropped = 0;
  std::string records;
  std::uint32_t correlation = 0;

  template <typename Record>
  void emit(const Record& record) {
    if (enabled.contains(record.kind))
      records.append(reinterpret_cast<const char*>(&record), sizeof record);
  }

  void call(CUpti_CallbackId id) {
    emit(CUpti_ActivityAPI{
        .kind = CUPTI_ACTIVITY_KIND_RUNTIME, .cbid = id, .correlationId = ++correlation});
  }

  void launch(const char* name, std::uint64_t start, std::uint64_t end, bool recorded = true) {
    call(CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
    if (!recorded) return;
    emit(CUpti_ActivityKernel10{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                .registersPerThread = 40,
                                .start = start,
                                .end = end,
                                .streamId = 7,
                                .gridX = 6,
                                .gridY = 5,
                                .gridZ = 4,
                                .blockX = 3,
                                .blockY = 2,
                                .blockZ = 1,
                                .staticSharedMemory = 100,
                                .dynamicSharedMemory = 28,
                                .correlationId = correlation,
                                .name = name});
  }
};

StandInCupti& cupti() {
  static StandInCupti state;
  return state;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's are in camel case.
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*handle*/, CUpti_CallbackFunc /*callback*/,
                           void* /*data*/) {
  cupti().subscribed = cupti().subscription == CUPTI_SUCCESS;
  return cupti().subscription;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  cupti().subscribed = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  cupti().request = request;
  cupti().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  cupti().enabled.insert(kind);
  return cupti().enabling;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  cupti().enabled.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t /*flag*/) {
  const std::string records = std::exchange(cupti().records, {});
  std::uint8_t* buffer = nullptr;
  std::size_t size = 0;
  std::size_t most = 0;
  cupti().request(&buffer, &size, &most);
  std::ranges::copy(records, buffer);
  cupti().complete(nullptr, 0, buffer, size, records.size());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, std::uint32_t /*stream*/,
                                              std::size_t* dropped) {
  *dropped = std::exchange(cupti().dropped, 0);
  return CUPTI_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace ksweep::profiling {
namespace {

using enum Trace::Status;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

class Cupti : public ::testing::Test {
 protected:
  Cupti() { cupti() = {}; }
  void TearDown() override { EXPECT_TRUE(cupti().enabled.empty() && !cupti().subscribed); }
};

TEST_F(Cupti, ReadsKernelsAndCopiesByDemangledName) {
  const Trace trace = trace_gpu([] {
    cupti().launch("_Z4axpyIfEvPT_", 100, 350);
    cupti().launch("f", 400, 500);
    cupti().emit(CUpti_ActivityMemcpy6{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                       .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                                       .bytes = 64,
                                       .start = 600,
                                       .end = 610,
                                       .streamId = 9});
    cupti().emit(CUpti_ActivityMemset4{
        .kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 8, .start = 700, .end = 701});
  });
  EXPECT_EQ(trace.status, complete);
  const Trace::Launch launch{{6, 5, 4}, {3, 2, 1}, 40, 128};
  const Trace::Launch none;
  EXPECT_THAT(trace.events,
              ElementsAre(FieldsAre("void axpy<float>(float*)", Trace::Kind::kernel, 100, 250, 7, 0,
                                    launch),
                          FieldsAre("f", Trace::Kind::kernel, 400, 100, 7, 0, launch),
                          FieldsAre("Memcpy DtoH", Trace::Kind::copy, 600, 10, 9, 64, none),
                          FieldsAre("Memset", Trace::Kind::copy, 700, 1, 0, 8, none)));
}

TEST_F(Cupti, NeverLosesRecordsInSilence) {
  const Trace missing = trace_gpu([] {
    for (int i = 0; i < 50; ++i) cupti().launch("k", 1, 2, i >= 3);
  });
  EXPECT_EQ(missing.status, incomplete);
  EXPECT_EQ(missing.reason, "47 records for 50 launches");
  EXPECT_EQ(trace_gpu([] { cupti().launch("k", 0, 0); }).status, incomplete);
  EXPECT_EQ(trace_gpu([] { cupti().dropped = 2; }).reason, "CUPTI dropped 2 of its records");
  EXPECT_EQ(trace_gpu([] {}).status, unavailable);
  EXPECT_EQ(
      trace_gpu([] { cupti().call(CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020); }).status,
      complete);
}

TEST_F(Cupti, ExpectsARecordForEveryWayToLaunchAKernel) {
  const auto status_after = [](CUpti_ActivityKind kind, CUpti_CallbackId id) {
    return trace_gpu([=] { cupti().emit(CUpti_ActivityAPI{.kind = kind, .cbid = id}); }).status;
  };
  for (const auto id : {CUPTI_RUNTIME_TRACE_CBID___cudaLaunchKernel_v13000,
                        CUPTI_RUNTIME_TRACE_CBID___cudaLaunchKernel_ptsz_v13000,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_ptsz_v7000,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_ptsz_v11060,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchCooperativeKernel_ptsz_v9000})
    EXPECT_EQ(status_after(CUPTI_ACTIVITY_KIND_RUNTIME, id), incomplete) << id;
  for (const auto id :
       {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel})
    EXPECT_EQ(status_after(CUPTI_ACTIVITY_KIND_DRIVER, id), incomplete) << id;
  for (const auto id : {CUPTI_RUNTIME_TRACE_CBID_cudaLaunchHostFunc_v10000,
                        CUPTI_RUNTIME_TRACE_CBID_cudaGraphKernelNodeGetParams_v10000})
    EXPECT_EQ(status_after(CUPTI_ACTIVITY_KIND_RUNTIME, id), complete) << id;
}

TEST_F(Cupti, SaysWhyItIsUnavailable) {
  const auto reason = [] {
    const Trace trace = trace_gpu([] { ADD_FAILURE() << "the work ran"; });
    return trace.status == unavailable ? trace.reason : "";
  };
  cupti().enabling = CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  EXPECT_THAT(reason(), HasSubstr("NVreg_RestrictProfilingToAdminUsers=0"));
  cupti().subscription = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  EXPECT_THAT(reason(), HasSubstr("another tool"));
  cupti().subscription = CUPTI_ERROR_UNKNOWN;
  EXPECT_THAT(reason(), HasSubstr("NVIDIA driver"));
}

TEST_F(Cupti, WorkThatThrowsLeavesNothingForTheNextTrace) {
  const auto failing = [] {
    cupti().launch("stale", 1, 2);
    throw std::runtime_error("failed");
  };
  EXPECT_THROW(trace_gpu(failing), std::runtime_error);
  EXPECT_EQ(trace_gpu([] { cupti().launch("fresh", 3, 4); }).events.size(), 1U);
}

}  // namespace
}  // namespace ksweep::profiling
