#include "harness/worker/failure.h"

#include <c10/util/Exception.h>
#include <ksweep/scenario.h>

#include <algorithm>
#include <new>

namespace ksweep {
namespace {

constexpr std::size_t longest_evidence = 16384;

protocol::Failure failure_from(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Skip& skip) {
    return {.outcome = Outcome::skipped, .evidence = skip.what()};
  } catch (const c10::OutOfMemoryError& error) {
    return {.outcome = Outcome::oom, .evidence = error.what_without_backtrace()};
  } catch (const c10::Error& error) {
    return {.evidence = error.what_without_backtrace()};
  } catch (const std::bad_alloc& error) {
    return {.outcome = Outcome::oom, .evidence = error.what()};
  } catch (const std::exception& error) {
    return {.evidence = error.what(), .from_user = true};
  } catch (...) {
    return {.evidence = "an exception that is not a std::exception"};
  }
}

}  // namespace

protocol::Failure classify(const std::exception_ptr& thrown, const Backend& backend) {
  protocol::Failure failure = failure_from(thrown);
  failure.evidence.resize(std::min(failure.evidence.size(), longest_evidence));
  if (!backend.device) return failure;
  failure.fatal = !backend.device->is_healthy();
  failure.gpu_memory = backend.device->memory_left();
  failure.was_refused_memory = backend.memory->has_refused();
  return failure;
}

}  // namespace ksweep
