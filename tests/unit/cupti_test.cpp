// The real tracer and the real cuptiActivityGetNextRecord. The calls that need a driver are defined
// here, and so take the place of the library's.

#include <cupti.h>
#include <gmock/gmock.h>

#include <cstring>

#include "profiling/cupti/api.h"
#include "profiling/cupti/tracer.h"

namespace {

struct StandInCupti {
  std::uint32_t version = CUPTI_API_VERSION;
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

StandInCupti& stand_in() {
  static StandInCupti state;
  return state;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's are in camel case.
CUptiResult cuptiGetVersion(std::uint32_t* version) {
  *version = stand_in().version;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*handle*/, CUpti_CallbackFunc /*callback*/,
                           void* /*data*/) {
  stand_in().subscribed = stand_in().subscription == CUPTI_SUCCESS;
  return stand_in().subscription;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  stand_in().subscribed = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  stand_in().request = request;
  stand_in().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  stand_in().enabled.insert(kind);
  return stand_in().enabling;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  stand_in().enabled.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t /*flag*/) {
  const std::string records = std::exchange(stand_in().records, {});
  std::uint8_t* buffer = nullptr;
  std::size_t size = 0;
  std::size_t most = 0;
  stand_in().request(&buffer, &size, &most);
  std::ranges::copy(records, buffer);
  stand_in().complete(nullptr, 0, buffer, size, records.size());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, std::uint32_t /*stream*/,
                                              std::size_t* dropped) {
  *dropped = std::exchange(stand_in().dropped, 0);
  return CUPTI_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace ksweep::profiling {
namespace {

using enum Trace::Status;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

template <typename Record>
constexpr bool fits(const cupti::Work& work) {
  return work.start.offset == offsetof(Record, start) && work.end.offset == offsetof(Record, end) &&
         work.stream.offset == offsetof(Record, streamId) &&
         work.correlation.offset == offsetof(Record, correlationId);
}

template <typename... Kernel>
constexpr bool are_kernels =
    ((fits<Kernel>(cupti::kernel) &&
      cupti::registers.offset == offsetof(Kernel, registersPerThread) &&
      cupti::grid.offset == offsetof(Kernel, gridX) &&
      cupti::block.offset == offsetof(Kernel, blockX) &&
      cupti::static_shared_bytes.offset == offsetof(Kernel, staticSharedMemory) &&
      cupti::dynamic_shared_bytes.offset == offsetof(Kernel, dynamicSharedMemory) &&
      cupti::kernel_name.offset == offsetof(Kernel, name)) &&
     ...);

// The records of CUDA 11.8, 12 and 13.
static_assert(are_kernels<CUpti_ActivityKernel8, CUpti_ActivityKernel9, CUpti_ActivityKernel10>);
static_assert(fits<CUpti_ActivityMemcpy5>(cupti::copy_or_fill) &&
              fits<CUpti_ActivityMemcpy6>(cupti::copy_or_fill) &&
              fits<CUpti_ActivityMemset4>(cupti::copy_or_fill) &&
              fits<CUpti_ActivityMemcpyPtoP4>(cupti::peer_copy));
static_assert(cupti::return_value.offset == offsetof(CUpti_ActivityAPI, returnValue) &&
              static_cast<int>(cupti::Kind::peer_copy) == CUPTI_ACTIVITY_KIND_MEMCPY2 &&
              cupti::flush_forced == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);

class Cupti : public ::testing::Test {
 protected:
  Cupti() {
    stand_in() = {};
    load_cupti(CUPTI);
  }
  void TearDown() override { EXPECT_TRUE(stand_in().enabled.empty() && !stand_in().subscribed); }
};

TEST_F(Cupti, ReadsKernelsAndCopiesByDemangledName) {
  const Trace trace = trace_gpu([] {
    stand_in().launch("_Z4axpyIfEvPT_", 100, 350);
    stand_in().launch("f", 400, 500);
    stand_in().emit(CUpti_ActivityMemcpy6{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                          .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                                          .bytes = 64,
                                          .start = 600,
                                          .end = 610,
                                          .streamId = 9});
    stand_in().emit(CUpti_ActivityMemset4{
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
    for (int i = 0; i < 50; ++i) stand_in().launch("k", 1, 2, i >= 3);
  });
  EXPECT_EQ(missing.status, incomplete);
  EXPECT_EQ(missing.reason, "47 records for 50 launches");
  EXPECT_EQ(trace_gpu([] { stand_in().launch("k", 0, 0); }).status, incomplete);
  EXPECT_EQ(trace_gpu([] { stand_in().dropped = 2; }).reason, "CUPTI dropped 2 of its records");
  EXPECT_EQ(trace_gpu([] {}).status, unavailable);
  EXPECT_EQ(trace_gpu([] {
              stand_in().call(CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020);
            }).status,
            complete);
}

TEST_F(Cupti, ExpectsARecordForEveryWayToLaunchAKernel) {
  const auto status_after = [](CUpti_ActivityKind kind, CUpti_CallbackId id) {
    return trace_gpu([=] { stand_in().emit(CUpti_ActivityAPI{.kind = kind, .cbid = id}); }).status;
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
  stand_in().enabling = CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  EXPECT_THAT(reason(), HasSubstr("NVreg_RestrictProfilingToAdminUsers=0"));
  stand_in().subscription = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  EXPECT_THAT(reason(), HasSubstr("another tool"));
  stand_in().subscription = CUPTI_ERROR_UNKNOWN;
  EXPECT_THAT(reason(), HasSubstr("NVIDIA driver"));
  stand_in().version = 17;
  EXPECT_THAT(reason(), HasSubstr("cannot read the records of CUPTI version 17"));
  stand_in().version = 0;
  EXPECT_THAT(reason(), HasSubstr("has no libcupti"));
}

TEST_F(Cupti, WorkThatThrowsLeavesNothingForTheNextTrace) {
  const auto failing = [] {
    stand_in().launch("stale", 1, 2);
    throw std::runtime_error("failed");
  };
  EXPECT_THROW(trace_gpu(failing), std::runtime_error);
  EXPECT_EQ(trace_gpu([] { stand_in().launch("fresh", 3, 4); }).events.size(), 1U);
}

}  // namespace
}  // namespace ksweep::profiling
