/*
 * libpqbatch for C++17, with or without exceptions. The contract is that of pqbatch.h, whose flags
 * and codes it uses, and get() gives the handle for any call that is not wrapped here.
 *
 * A call that runs work throws pqb::error, and its try_ twin returns a status. A call that reads
 * throws too, unless it is given a status. Without exceptions the throwing forms do not exist.
 * An owner that was moved from is as a NULL handle is in C: work on it fails.
 */
#ifndef PQBATCH_HPP
#define PQBATCH_HPP

#include "pqbatch.h"

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#include <exception>
#include <stdexcept>
#define PQB_EXCEPTIONS_ 1
#define PQB_MODE_ with_exceptions
#else
#define PQB_EXCEPTIONS_ 0
#define PQB_MODE_ without_exceptions
#endif

namespace pqb
{
/* A program may mix both modes, and the linker must not take one's code for the other's. */
inline namespace PQB_MODE_
{

/* ---- Failures ---- */

/** PQB_OK, which is true, or the code of a failure. The batch or stream has the message. */
class [[nodiscard]] status
{
  public:
    constexpr status() noexcept = default;
    constexpr explicit status(int code) noexcept : code_(code) {}

    constexpr explicit operator bool() const noexcept { return code_ == PQB_OK; }
    constexpr int code() const noexcept { return code_; }
    const char *description() const noexcept { return pqb_strerror(code_); }

  private:
    int code_ = PQB_OK;
};

#if PQB_EXCEPTIONS_
/** It has its own copy of everything, since unwinding may free the batch. */
class error : public std::runtime_error
{
  public:
    error(int code, const std::string &message) : std::runtime_error(message), code_(code) {}
    error(int code, const pqb_batch *batch)
        : std::runtime_error(*pqb_error_message(batch) != '\0' ? pqb_error_message(batch)
                                                               : pqb_strerror(code)),
          code_(code), outcome_(pqb_batch_outcome(batch))
    {
        std::string_view(pqb_error_sqlstate(batch)).copy(sqlstate_, sizeof sqlstate_ - 1);
    }

    int code() const noexcept { return code_; }

    /** Of a batch that failed; else "" and PQB_PENDING. PQB_UNKNOWN: it may have committed. */
    std::string_view sqlstate() const noexcept { return sqlstate_; }
    pqb_outcome outcome() const noexcept { return outcome_; }

  private:
    int code_;
    pqb_outcome outcome_ = PQB_PENDING;
    char sqlstate_[sizeof "40001"] = {};
};
#endif

/* ---- Values ---- */

/** A statement's place in its batch. False if its add failed. */
class statement
{
  public:
    constexpr statement(std::size_t index) noexcept : index_(index) {}

    constexpr explicit operator bool() const noexcept { return index_ != PQB_NO_STATEMENT; }
    constexpr std::size_t index() const noexcept { return index_; }

    /** For a later statement: the value in this column of this one's only row. */
    pqb_value ref(std::size_t column = 0) const noexcept { return pqb_ref(index_, column); }

  private:
    std::size_t index_;
};

namespace detail
{

template <typename T, typename... Any> constexpr bool is_one_of = (std::is_same_v<T, Any> || ...);
template <typename> constexpr bool never = false;

template <typename T> struct is_optional : std::false_type {
};
template <typename T> struct is_optional<std::optional<T>> : std::true_type {
};

/* A character could be meant as a number or as text, so it is neither. */
template <typename T>
constexpr bool is_integer = is_one_of<T, signed char, short, int, long, long long, unsigned char,
                                      unsigned short, unsigned, unsigned long, unsigned long long>;

/* The elements of a contiguous range, or void. */
template <typename T, typename = void> struct element {
    using type = void;
};
template <typename T>
struct element<T, std::void_t<decltype(*std::data(std::declval<const T &>())),
                              decltype(std::size(std::declval<const T &>()))>> {
    using type = std::decay_t<decltype(*std::data(std::declval<const T &>()))>;
};

template <typename T>
constexpr bool is_bytes = is_one_of<typename element<T>::type, std::byte, unsigned char>;
template <typename T>
constexpr bool is_text =
    !std::is_null_pointer_v<T> && std::is_convertible_v<const T &, std::string_view>;

/* Terminated text is told apart where it can be, since only that is lent without a copy. */
template <typename T> pqb_value text_value(const T &text)
{
    if constexpr (std::is_pointer_v<T>) {
        return pqb_text(text);
    } else if constexpr (std::is_array_v<T>) {
        if constexpr (std::extent_v<T> != 0)
            if (std::memchr(text, 0, sizeof text) == nullptr)
                return pqb_text_n(text, sizeof text);
        return pqb_text(text);
    } else {
        const std::string_view view = text;
        return view.empty() ? pqb_text("") : pqb_text_n(view.data(), view.size());
    }
}

/* Room for an unsigned integer that pqb_int cannot hold. */
struct digits {
    char text[std::numeric_limits<std::uint64_t>::digits10 + 1];
};

/* The result points into given or spare. */
template <typename T> pqb_value to_value(const T &given, [[maybe_unused]] digits &&spare)
{
    if constexpr (std::is_same_v<T, pqb_value>) {
        return given;
    } else if constexpr (is_one_of<T, std::nullptr_t, std::nullopt_t>) {
        return pqb_null();
    } else if constexpr (is_optional<T>::value) {
        return given ? detail::to_value(*given, static_cast<digits &&>(spare)) : pqb_null();
    } else if constexpr (std::is_same_v<T, bool>) {
        return pqb_bool(given);
    } else if constexpr (is_integer<T>) {
        if constexpr (std::numeric_limits<T>::digits > 63) {
            if (given > static_cast<T>(INT64_MAX)) {
                const char *const end = std::to_chars(spare.text, std::end(spare.text), given).ptr;
                return pqb_text_n(spare.text, static_cast<std::size_t>(end - spare.text));
            }
        }
        return pqb_int(static_cast<std::int64_t>(given));
    } else if constexpr (is_one_of<T, float, double>) {
        return pqb_float(static_cast<double>(given));
    } else if constexpr (is_text<T>) {
        return detail::text_value(given);
    } else if constexpr (is_bytes<T>) {
        return pqb_bytes(std::data(given), std::size(given));
    } else if constexpr (std::is_same_v<typename element<T>::type, std::int64_t>) {
        return pqb_int_array(std::data(given), std::size(given));
    } else {
        static_assert(never<T>, "this type is no SQL value: convert it to one that add takes");
        return {};
    }
}

} // namespace detail

/** Text or bytes, lent instead of copied: see pqb_lend. A temporary is refused. */
template <typename T> pqb_value lend(const T &given)
{
    static_assert(detail::is_text<T> || detail::is_bytes<T>, "only text and bytes can be lent");
    if constexpr (std::is_same_v<T, std::string>)
        if (given.find('\0') == std::string::npos)
            return pqb_lend(pqb_text(given.c_str()));
    return pqb_lend(detail::to_value(given, {}));
}
template <typename T> pqb_value lend(const T &&) = delete;

/* ---- Rows ---- */

namespace detail
{

struct cell {
    const pqb_batch *batch;
    std::size_t i, row, column;
};

template <typename T> int read_integer(const cell &at, T &out)
{
    std::int64_t wide = 0;
    const int code = pqb_get_int(at.batch, at.i, at.row, at.column, &wide);

    if constexpr (std::numeric_limits<T>::digits > 63) {
        const char *text = nullptr;
        std::size_t length = 0;
        if (code == PQB_E_RANGE &&
            pqb_get_text(at.batch, at.i, at.row, at.column, &text, &length) == PQB_OK) {
            const auto [end, problem] = std::from_chars(text, text + length, out);
            const bool is_whole = *end == '\0' || end[1 + std::strspn(end + 1, "0")] == '\0';
            return problem == std::errc() && is_whole ? PQB_OK : PQB_E_RANGE;
        }
    }
    if (code != PQB_OK)
        return code;
    out = static_cast<T>(wide);
    const bool fits = static_cast<std::int64_t>(out) == wide && (std::is_signed_v<T> || wide >= 0);
    return fits ? PQB_OK : PQB_E_RANGE;
}

/* As the server's cast does, it rounds, but neither to an infinity nor to zero. */
inline int read_float(const cell &at, float &out)
{
    constexpr double overflow = 0x1.ffffffp127, underflow = 0x1p-150;
    double wide = 0;
    const int code = pqb_get_float(at.batch, at.i, at.row, at.column, &wide);
    const double size = wide < 0 ? -wide : wide;

    if ((size >= overflow && size < std::numeric_limits<double>::infinity()) ||
        (size > 0 && size <= underflow))
        return PQB_E_RANGE;
    out = static_cast<float>(wide);
    return code;
}

template <typename T> int read_bytes(const cell &at, T &out)
{
    std::size_t length = 0;
    const int code = pqb_get_bytes(at.batch, at.i, at.row, at.column, nullptr, 0, &length);
    if (length == 0)
        return code;
    out.resize(length);
    return pqb_get_bytes(at.batch, at.i, at.row, at.column, out.data(), length, &length);
}

/* out comes empty, and is of no use after a failure. */
template <typename T> int read(const cell &at, T &out)
{
    if constexpr (is_optional<T>::value) {
        const int code = detail::read(at, out.emplace());
        if (code != PQB_E_NULL)
            return code;
        out.reset();
        return PQB_OK;
    } else if constexpr (std::is_same_v<T, bool>) {
        return pqb_get_bool(at.batch, at.i, at.row, at.column, &out);
    } else if constexpr (is_integer<T>) {
        return detail::read_integer(at, out);
    } else if constexpr (std::is_same_v<T, double>) {
        return pqb_get_float(at.batch, at.i, at.row, at.column, &out);
    } else if constexpr (std::is_same_v<T, float>) {
        return detail::read_float(at, out);
    } else if constexpr (is_one_of<T, std::string_view, std::string>) {
        const char *text = "";
        std::size_t length = 0;
        const int code = pqb_get_text(at.batch, at.i, at.row, at.column, &text, &length);
        out = std::string_view(text, length);
        return code;
    } else if constexpr (is_bytes<T>) {
        return detail::read_bytes(at, out);
    } else {
        static_assert(never<T>, "a column cannot be read as this type");
        return PQB_E_TYPE;
    }
}

/* Keeps the first failure in *verdict, or throws if that is NULL. problem() is for the throw. */
template <typename Words> void fail(status *verdict, int code, [[maybe_unused]] Words problem)
{
#if PQB_EXCEPTIONS_
    if (verdict == nullptr)
        throw error(code, problem());
#endif
    if (*verdict)
        *verdict = status(code);
}

inline std::string place(std::size_t i)
{
    return "statement " + std::to_string(i);
}

/* A statement that did not succeed must not pass for one that found nothing. */
inline bool has_answer(const pqb_batch *batch, std::size_t i, status *verdict)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, i);
    const bool is_kept = outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED;
    /* Without memory, a statement may be kept and its rows lost. */
    int code = is_kept && pqb_status(batch) != PQB_E_MEMORY ? PQB_OK : pqb_status(batch);
    /* A transaction can succeed around an independent statement that failed. */
    if (code == PQB_OK && pqb_group_outcome(batch, i) == PQB_FAILED)
        code = PQB_E_STATEMENT;
    if (code == PQB_OK && i >= pqb_batch_size(batch))
        code = PQB_E_RANGE;
    if (code != PQB_OK)
        fail(verdict, code, [&] { return place(i) + " has no answer: " + pqb_strerror(code); });
    return code == PQB_OK;
}

template <typename... T> bool read_row(cell at, std::tuple<T...> &out, status *verdict)
{
    int code = PQB_OK;
    const auto read_next = [&](auto &column) {
        code = detail::read(at, column);
        at.column += code == PQB_OK ? 1 : 0;
        return code == PQB_OK;
    };
    if (std::apply([&](T &...columns) { return (read_next(columns) && ...); }, out))
        return true;
    out = {};
    detail::fail(verdict, code, [&] {
        return place(at.i) + ", row " + std::to_string(at.row) + ", column " +
               std::to_string(at.column) + ": " + pqb_strerror(code);
    });
    return false;
}

} // namespace detail

/** For a range-based for. With a status, it ends before the first row that cannot be read. */
template <typename... T> class row_range
{
  public:
    class iterator
    {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = std::tuple<T...>;
        using difference_type = std::ptrdiff_t;
        using pointer = void;
        using reference = value_type;

        /* The row is given away, so that no string is copied. A second look reads it again. */
        reference operator*() const
        {
            if (std::exchange(is_taken_, true))
                detail::read_row(at_, row_ = {}, verdict_);
            return std::move(row_);
        }
        bool operator==(const iterator &other) const noexcept { return at_.row == other.at_.row; }
        bool operator!=(const iterator &other) const noexcept { return at_.row != other.at_.row; }
        iterator &operator++()
        {
            at_.row++;
            load();
            return *this;
        }
        iterator operator++(int) /* NOLINT(cert-dcl21-cpp): a const one could not be moved */
        {
            iterator before = *this;
            ++*this;
            return before;
        }

      private:
        friend row_range;
        iterator(const row_range &range, std::size_t row)
            : at_{range.batch_, range.i_, row, 0}, end_(range.size_), verdict_(range.verdict_)
        {
            load();
        }
        void load()
        {
            row_ = {};
            is_taken_ = false;
            if (at_.row < end_ && !detail::read_row(at_, row_, verdict_))
                at_.row = end_;
        }

        detail::cell at_;
        std::size_t end_;
        status *verdict_;
        mutable value_type row_;
        mutable bool is_taken_ = false;
    };

    iterator begin() const { return iterator(*this, 0); }
    iterator end() const { return iterator(*this, size_); }
    std::size_t size() const noexcept { return size_; }
    bool empty() const noexcept { return size_ == 0; }

  private:
    friend class results;
    row_range(const pqb_batch *batch, std::size_t i, status *verdict)
        : batch_(batch), i_(i), verdict_(verdict),
          size_(detail::has_answer(batch, i, verdict) ? pqb_row_count(batch, i) : 0)
    {
    }

    const pqb_batch *batch_;
    std::size_t i_;
    status *verdict_;
    std::size_t size_;
};

/* ---- Batches ---- */

/** What can be read of a batch. Views and messages last until it next changes or is freed. */
class results
{
  public:
    results(const results &) = delete;
    results &operator=(const results &) = delete;

    pqb_batch *get() const noexcept { return batch_; }
    std::size_t size() const noexcept { return pqb_batch_size(batch_); }
    pqb_outcome outcome() const noexcept { return pqb_batch_outcome(batch_); }
    pqb_outcome outcome(statement s) const noexcept { return pqb_outcome_of(batch_, s.index()); }
    std::int64_t affected(statement s) const noexcept { return pqb_affected(batch_, s.index()); }
    std::string_view sqlstate() const &noexcept { return pqb_error_sqlstate(batch_); }
    const char *error_message() const &noexcept { return pqb_error_message(batch_); }
    const char *error_message(statement s) const &noexcept
    {
        return pqb_statement_error_message(batch_, s.index());
    }

    /**
     * The leading columns of each row, of the only row, or the first column of that. They fail as
     * the getters do; with PQB_E_RANGE if row or value finds no row or several; and with the
     * batch's status if that is a failure and the statement was not kept. verdict keeps its first
     * failure, so one check can follow many reads. A read that fails gives empty values.
     */
    template <typename... T> row_range<T...> rows(statement s, status &verdict) const &
    {
        return {batch_, s.index(), &verdict};
    }
    template <typename... T> std::tuple<T...> row(statement s, status &verdict) const &
    {
        return only_row<T...>(s.index(), &verdict);
    }
    template <typename T> T value(statement s, status &verdict) const &
    {
        return std::get<0>(only_row<T>(s.index(), &verdict));
    }

#if PQB_EXCEPTIONS_
    template <typename... T> row_range<T...> rows(statement s) const &
    {
        return {batch_, s.index(), nullptr};
    }
    template <typename... T> std::tuple<T...> row(statement s) const &
    {
        return only_row<T...>(s.index(), nullptr);
    }
    template <typename T> T value(statement s) const &
    {
        return std::get<0>(only_row<T>(s.index(), nullptr));
    }
#endif

    /* A temporary batch would be gone before its rows were used. */
    template <typename..., typename... Any> void rows(Any &&...) const && = delete;
    template <typename..., typename... Any> void row(Any &&...) const && = delete;
    template <typename..., typename... Any> void value(Any &&...) const && = delete;
    template <typename... Any> void error_message(Any &&...) const && = delete;
    void sqlstate() const && = delete;

  protected:
    explicit results(pqb_batch *handle) noexcept : batch_(handle)
    {
    }
    ~results() = default;
    pqb_batch *exchange(pqb_batch *handle) noexcept
    {
        return std::exchange(batch_, handle);
    }

  private:
    template <typename... T> std::tuple<T...> only_row(std::size_t i, status *verdict) const
    {
        std::tuple<T...> out;
        if (!detail::has_answer(batch_, i, verdict))
            return out;

        const std::size_t count = pqb_row_count(batch_, i);
        if (count == 1)
            detail::read_row({batch_, i, 0, 0}, out, verdict);
        else
            detail::fail(verdict, PQB_E_RANGE, [&] {
                return detail::place(i) + " has " + std::to_string(count) + " rows, not one";
            });
        return out;
    }

    pqb_batch *batch_;
};

/** What can be added to a batch. The batch remembers a failure, and its run reports it. */
class builder : public results
{
  public:
    /** Copies the SQL and the values, so they may be temporaries. */
    template <typename... T> statement add(const char *sql, const T &...values)
    {
        return add_list(sql, sizeof...(T), {detail::to_value(values, {})..., pqb_value()});
    }
    template <typename... T> statement add(const std::string &sql, const T &...values)
    {
        if (sql.find('\0') == std::string::npos)
            return add(sql.c_str(), values...);
        /* C would see only its start. As a value it fails the add. */
        return add("(SQL with a zero byte in it)", sql);
    }

    /** The statement added last fails unless it affects or returns so many rows. */
    void expect(std::int64_t exactly) noexcept { pqb_expect(get(), exactly, exactly); }
    void expect(std::int64_t least, std::int64_t most) noexcept { pqb_expect(get(), least, most); }

    void begin_group(std::uint64_t number) noexcept { pqb_group_begin(get(), number); }
    void end_group() noexcept { pqb_group_end(get()); }

  protected:
    using results::results;
    ~builder() = default;

  private:
    template <std::size_t N>
    statement add_list(const char *sql, std::size_t count, const pqb_value (&list)[N]) noexcept
    {
        return pqb_add_values(get(), sql, count, list) == PQB_OK ? size() - 1 : PQB_NO_STATEMENT;
    }
};

/** Owns a pqb_batch. */
class batch : public builder
{
  public:
    batch() noexcept : batch(0) {}
    explicit batch(unsigned flags) noexcept : builder(pqb_batch_new(flags)) {}
    batch(batch &&other) noexcept : builder(other.exchange(nullptr)) {}
    batch &operator=(batch &&other) noexcept
    {
        pqb_batch_free(exchange(other.exchange(nullptr)));
        return *this;
    }
    ~batch() { pqb_batch_free(get()); }

    void clear() noexcept { pqb_batch_clear(get()); }
    status set_deadline(int ms) noexcept { return status(pqb_batch_set_deadline(get(), ms)); }
};

namespace detail
{

/* A batch that the library owns. */
class lent_batch : public builder
{
  public:
    explicit lent_batch(pqb_batch *handle) noexcept : builder(handle) {}
    using builder::exchange;
};

/* Holds a callback's exception until the frames of C have returned. */
class relay
{
  public:
    /* False if call threw. */
    template <typename Call> bool guard(Call call) noexcept
    {
#if PQB_EXCEPTIONS_
        thrown_ = nullptr;
        try {
            call();
        } catch (...) {
            thrown_ = std::current_exception();
            return false;
        }
#else
        call();
#endif
        return true;
    }

    void pass_on()
    {
#if PQB_EXCEPTIONS_
        if (thrown_)
            std::rethrow_exception(std::exchange(thrown_, nullptr));
#endif
    }

#if PQB_EXCEPTIONS_
  private:
    std::exception_ptr thrown_;
#endif
};

#if PQB_EXCEPTIONS_
inline void require(status verdict, const batch &work)
{
    if (!verdict)
        throw error(verdict.code(), work.get());
}
#endif

} // namespace detail

/* ---- Connections ---- */

/** For a serialization failure or a deadlock: see pqb_run_retrying. */
struct retries {
    int max_tries = 5;
    int backoff_ms = 10;
};

/** What a connection and a loan have in common. */
class session
{
  public:
    session(const session &) = delete;
    session &operator=(const session &) = delete;

    pqb_conn *get() const noexcept { return conn_; }

    /** Safe from any thread. */
    void cancel() const noexcept { pqb_cancel(conn_); }

    /** Waits for all that is in flight, such as the rollback of a stream that did not finish. */
    status drain() noexcept { return status(pqb_drain(conn_)); }

    status try_run(batch &work) noexcept { return status(pqb_run(conn_, work.get())); }
    status try_run(batch &work, retries limit) noexcept
    {
        return status(
            pqb_run_retrying(conn_, work.get(), limit.max_tries, limit.backoff_ms, nullptr));
    }

    /**
     * Calls body() as pqb_transact does, perhaps several times. It returns nothing or a status,
     * and a failure or an exception rolls back. The last try's exception is then thrown on. The
     * body may clear the batch, but to move it or assign to it fails with PQB_E_USAGE.
     */
    template <typename Body> status try_transact(batch &work, Body &&body, retries limit = {})
    {
        using answer = std::invoke_result_t<Body &>;
        static_assert(detail::is_one_of<answer, void, status>,
                      "a transaction's body returns nothing or a pqb::status");
        pqb_batch *const lent = work.get();
        detail::relay relay;
        auto once = [&]() noexcept {
            status verdict;
            const bool returned = relay.guard([&] {
                if constexpr (std::is_same_v<answer, status>)
                    verdict = body();
                else
                    body();
            });
            if (work.get() != lent)
                verdict = status(PQB_E_USAGE);
            return returned ? verdict.code() : PQB_E_CANCELLED;
        };
        const auto call = [](void *data, pqb_conn *, pqb_batch *) noexcept {
            return (*static_cast<decltype(once) *>(data))();
        };

        const int code =
            pqb_transact(conn_, lent, call, &once, limit.max_tries, limit.backoff_ms, nullptr);
        relay.pass_on();
        return status(code);
    }

#if PQB_EXCEPTIONS_
    void run(batch &work)
    {
        detail::require(try_run(work), work);
    }
    void run(batch &work, retries limit)
    {
        detail::require(try_run(work, limit), work);
    }
    template <typename Body> void transact(batch &work, Body &&body, retries limit = {})
    {
        detail::require(try_transact(work, body, limit), work);
    }
#endif

  protected:
    explicit session(pqb_conn *handle) noexcept : conn_(handle)
    {
    }
    ~session() = default;
    pqb_conn *exchange(pqb_conn *handle) noexcept
    {
        return std::exchange(conn_, handle);
    }

  private:
    pqb_conn *conn_;
};

/** Owns a pqb_conn. A failure to connect shows at the first run. */
class connection : public session
{
  public:
    /** Connects, and owns the PGconn too. */
    explicit connection(const char *conninfo) noexcept
        : connection(conninfo != nullptr ? PQconnectdb(conninfo) : nullptr, true)
    {
    }

    /** The PGconn stays the caller's. */
    static connection attach(PGconn *pg) noexcept { return {pg, false}; }

    connection(connection &&other) noexcept
        : session(other.exchange(nullptr)), pg_(std::exchange(other.pg_, nullptr)),
          owns_pg_(other.owns_pg_)
    {
    }
    connection &operator=(connection &&other) noexcept
    {
        connection old(std::move(other));
        old.exchange(exchange(old.get()));
        std::swap(pg_, old.pg_);
        std::swap(owns_pg_, old.owns_pg_);
        return *this;
    }
    ~connection()
    {
        pqb_detach(get());
        if (owns_pg_)
            PQfinish(pg_);
    }

    PGconn *pg() const noexcept { return pg_; }

  private:
    connection(PGconn *pg, bool owns_pg) noexcept
        : session(pqb_attach(pg)), pg_(pg), owns_pg_(owns_pg)
    {
    }

    PGconn *pg_;
    bool owns_pg_;
};

/* ---- Streams ---- */

namespace detail
{
struct no_report {
    void operator()(std::uint64_t, const results &, statement) const noexcept {}
};
} // namespace detail

/**
 * Owns a pqb_stream, and calls report(position, results, statement) for each statement. If that
 * throws, the stream is cancelled, no more is reported, and the call in hand throws it on. The
 * connection must outlast the stream. It cannot be moved, since the library points at it.
 */
template <typename Report = detail::no_report> class stream
{
  public:
    stream(session &conn, unsigned flags, Report report = {})
        : report_(std::move(report)), conn_(conn.get()), stream_(pqb_stream_new(conn_, flags))
    {
        if constexpr (!std::is_same_v<Report, detail::no_report>)
            pqb_stream_on_report(stream_, on_report, this);
    }
    stream(const stream &) = delete;
    stream &operator=(const stream &) = delete;
    ~stream() { pqb_stream_free(stream_); }

    pqb_stream *get() const noexcept { return stream_; }
    const char *error_message() const noexcept { return pqb_stream_error_message(stream_); }
    std::uint64_t resume_at(std::uint64_t *unknown = nullptr) const noexcept
    {
        return pqb_stream_resume_at(stream_, unknown);
    }

    /** Where to add, until the next call on the stream. An add is false once it has stopped. */
    builder &next() &
    {
        filling_.exchange(nullptr);
        filling_.exchange(pqb_stream_next(stream_));
        relay_.pass_on();
        return filling_;
    }

    /** A failure shows at the next add, and at the finish. */
    void flush() { (void)seal_with(pqb_stream_flush); }
    status try_finish() { return seal_with(pqb_stream_finish); }

#if PQB_EXCEPTIONS_
    void finish()
    {
        if (const status verdict = try_finish(); !verdict)
            throw error(verdict.code(), error_message());
    }
#endif

  private:
    status seal_with(int (*call)(pqb_stream *))
    {
        filling_.exchange(nullptr);
        const int code = call(stream_);
        relay_.pass_on();
        return status(code);
    }

    static void on_report(void *data, std::uint64_t position, pqb_batch *handle,
                          std::size_t i) noexcept
    {
        stream &self = *static_cast<stream *>(data);
        const detail::lent_batch lent(handle);
        const results &done = lent;

        if (self.is_reporting_ &&
            !self.relay_.guard([&] { self.report_(position, done, statement(i)); })) {
            self.is_reporting_ = false;
            pqb_cancel(self.conn_);
        }
    }

    Report report_;
    pqb_conn *conn_;
    pqb_stream *stream_;
    detail::lent_batch filling_{nullptr};
    detail::relay relay_;
    bool is_reporting_ = true;
};

/* ---- Pools ---- */

/** A pool's connection, which it gives back. It may outlast the pool. */
class loan : public session
{
  public:
    loan(loan &&other) noexcept : session(other.exchange(nullptr)), pool_(other.pool_) {}
    loan &operator=(loan &&other) noexcept
    {
        loan old(std::move(other));
        old.exchange(exchange(old.get()));
        std::swap(pool_, old.pool_);
        return *this;
    }
    ~loan()
    {
        if (get() != nullptr)
            pqb_pool_give_back(pool_, get());
    }

  private:
    friend class pool;
    loan(pqb_pool *from, pqb_conn *handle) noexcept : session(handle), pool_(from) {}

    pqb_pool *pool_;
};

/** Owns a pqb_pool. Any number of threads may run and borrow at once. */
class pool
{
  public:
    pool(const char *conninfo, int connections) noexcept
        : pool_(pqb_pool_new(conninfo, connections))
    {
    }
    pool(pool &&other) noexcept : pool_(std::exchange(other.pool_, nullptr)) {}
    pool &operator=(pool &&other) noexcept
    {
        pqb_pool_free(std::exchange(pool_, std::exchange(other.pool_, nullptr)));
        return *this;
    }
    ~pool() { pqb_pool_free(pool_); }

    pqb_pool *get() const noexcept { return pool_; }

    /**
     * hook(pg, conn, builder) sets up each new connection, and returns false to fail it. It must
     * outlast the pool. It runs on any caller's thread, so an exception would have no owner.
     */
    template <typename Hook> status on_setup(Hook &hook) noexcept
    {
        static_assert(std::is_nothrow_invocable_r_v<bool, Hook &, PGconn *, pqb_conn *, builder &>,
                      "a setup hook is noexcept, and returns bool");
        static_assert(!std::is_function_v<Hook>, "a setup hook is an object, such as a lambda");
        const auto call = [](void *data, PGconn *pg, pqb_conn *conn, pqb_batch *handle) noexcept {
            detail::lent_batch lent(handle);
            return (*static_cast<Hook *>(data))(pg, conn, static_cast<builder &>(lent)) ? 0 : -1;
        };
        return status(pqb_pool_on_setup(pool_, call, const_cast<std::remove_cv_t<Hook> *>(&hook)));
    }
    template <typename Hook> status on_setup(const Hook &&) = delete;

    status try_run(batch &work) noexcept { return status(pqb_pool_run(pool_, work.get())); }

    /** Waits for up to timeout_ms; 0 means no limit. A failure gives an empty loan. */
    loan borrow(int timeout_ms, status &verdict) { return take(timeout_ms, &verdict); }

#if PQB_EXCEPTIONS_
    void run(batch &work)
    {
        detail::require(try_run(work), work);
    }
    loan borrow(int timeout_ms)
    {
        return take(timeout_ms, nullptr);
    }
#endif

  private:
    loan take(int timeout_ms, status *verdict)
    {
        pqb_conn *conn = nullptr;
        const int code = pqb_pool_borrow(pool_, timeout_ms, &conn, nullptr);
        if (code != PQB_OK)
            detail::fail(verdict, code, [&] {
                char why[512];
                pqb_pool_error_message(pool_, why, sizeof why);
                return std::string(pqb_strerror(code)) + (*why != '\0' ? ": " : "") + why;
            });
        return {pool_, conn};
    }

    pqb_pool *pool_;
};

} // namespace PQB_MODE_
} // namespace pqb

#undef PQB_EXCEPTIONS_
#undef PQB_MODE_

#endif
