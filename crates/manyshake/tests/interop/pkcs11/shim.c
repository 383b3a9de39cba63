/* A PKCS#11 module that passes calls on to the module REAL, and misbehaves on request.
 *
 * A request is a file in the folder $SHIM_FOLDER. Calls of interest are noted in `calls` there.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long Word;

/* Places in CK_FUNCTION_LIST. */
enum {
    INITIALIZE = 0, GET_SLOT_LIST = 4, GET_TOKEN_INFO = 6, SET_PIN = 11, OPEN_SESSION = 12,
    CLOSE_ALL_SESSIONS = 14, GET_SESSION_INFO = 15, LOGIN = 18, LOGOUT = 19, SIGN_INIT = 42,
    SIGN = 43, FUNCTIONS = 68,
};
enum {
    CKR_HOST_MEMORY = 2, CKR_FUNCTION_FAILED = 6, CKF_USER_PIN_COUNT_LOW = 0x10000,
    CKR_DEVICE_ERROR = 0x30, CKR_DEVICE_REMOVED = 0x32, CKR_MECHANISM_INVALID = 0x70,
    CKR_PIN_INCORRECT = 0xa0, CKR_SESSION_COUNT = 0xb1,
    CKM_RSA_PKCS_PSS = 0xd, CKF_RW_SERIAL_SESSION = 6, CKF_USER_PIN_FINAL_TRY = 0x20000,
};
#define CKR_VENDOR_DEFINED 0x80000000
struct List { unsigned char version[2]; void *at[FUNCTIONS]; };
struct TokenInfo { char names[96]; Word flags; };

static struct List *real, own;
/* As with many modules, a token that was unplugged stays away until C_Initialize. */
static _Atomic int is_away;

/* Calls the real function that has the same place and type as ours. */
#define PASS(place, function) ((__typeof__(function) *)real->at[place])

static const char *path(const char *name) {
    static _Thread_local char buffer[4096];
    snprintf(buffer, sizeof buffer, "%s/%s", getenv("SHIM_FOLDER"), name);
    return buffer;
}

static int is_on(const char *request) { return access(path(request), F_OK) == 0; }
static int once(const char *request) { return unlink(path(request)) == 0; }

static void note(const char *call) {
    int file = open(path("calls"), O_WRONLY | O_APPEND | O_CREAT, 0666);
    dprintf(file, "%s\n", call);
    close(file);
}

static void hold(void) {
    while (is_on("hold")) usleep(1000);
}

/* Like a module whose clean-up takes a lock that a hung call has. */
__attribute__((destructor)) static void at_exit(void) { hold(); }

static Word initialize(void *arguments) {
    note("initialize");
    is_away = is_on("unplug");
    return PASS(INITIALIZE, initialize)(arguments);
}

static Word get_slot_list(unsigned char with_token, Word *slots, Word *count) {
    if (is_away) return *count = 0;
    return PASS(GET_SLOT_LIST, get_slot_list)(with_token, slots, count);
}

static Word get_token_info(Word slot, struct TokenInfo *info) {
    if (is_away) return CKR_DEVICE_REMOVED;
    if (is_on("no-token-info")) return CKR_DEVICE_ERROR;
    Word result = PASS(GET_TOKEN_INFO, get_token_info)(slot, info);
    if (is_on("no-count")) info->flags &= ~CKF_USER_PIN_COUNT_LOW;
    if (is_on("final-try")) info->flags |= CKF_USER_PIN_FINAL_TRY;
    return result;
}

static Word open_session(Word slot, Word flags, void *context, void *notify, Word *session) {
    if (is_on("no-more-sessions")) {
        note("session-refused");
        return CKR_SESSION_COUNT;
    }
    if (is_on("no-read-only") && flags != CKF_RW_SERIAL_SESSION) return CKR_FUNCTION_FAILED;
    return PASS(OPEN_SESSION, open_session)(slot, flags, context, notify, session);
}

static Word login(Word session, Word user, const char *pin, Word len) {
    if (once("fail-login") || is_on("fail-logins")) return CKR_VENDOR_DEFINED;
    Word result = PASS(LOGIN, login)(session, user, pin, len);
    note(result == CKR_PIN_INCORRECT ? "wrong-pin" : "login");
    if (result == CKR_PIN_INCORRECT && is_on("vague")) return CKR_FUNCTION_FAILED;
    return result;
}

static Word get_session_info(Word session, void *info) {
    if (is_on("hold-session-info")) note("session-info-held");
    while (is_on("hold-session-info")) usleep(1000);
    return PASS(GET_SESSION_INFO, get_session_info)(session, info);
}

static Word slot_of(Word session) {
    Word info[4] = {0};
    ((Word(*)(Word, Word *))real->at[GET_SESSION_INFO])(session, info);
    return info[0];
}

static void lose_sessions(Word session) {
    ((Word(*)(Word))real->at[CLOSE_ALL_SESSIONS])(slot_of(session));
}

static void change_pin(Word session) {
    Word writer;
    open_session(slot_of(session), CKF_RW_SERIAL_SESSION, NULL, NULL, &writer);
    Word (*set_pin)(Word, const char *, Word, const char *, Word) = real->at[SET_PIN];
    if (set_pin(writer, PIN, strlen(PIN), NEW_PIN, strlen(NEW_PIN))) abort();
    lose_sessions(session);
}

static Word sign_init(Word session, Word *mechanism, Word key) {
    if (once("lose-sessions")) lose_sessions(session);
    if (once("log-out")) ((Word(*)(Word))real->at[LOGOUT])(session);
    if (once("change-pin")) change_pin(session);
    if (is_on("unplug")) is_away = 1;
    if (is_away) return CKR_DEVICE_REMOVED;
    if (once("no-memory")) return CKR_HOST_MEMORY;
    if (is_on("fail")) return CKR_DEVICE_ERROR;
    if (is_on("no-pss") && *mechanism == CKM_RSA_PKCS_PSS) return CKR_MECHANISM_INVALID;
    return PASS(SIGN_INIT, sign_init)(session, mechanism, key);
}

static Word sign(Word session, void *data, Word len, unsigned char *out, Word *out_len) {
    /* Without `out`, the caller asks only for the length. */
    if (out) {
        note("sign");
        hold();
        if (is_on("slow")) usleep(200000);
    }
    Word result = PASS(SIGN, sign)(session, data, len, out, out_len);
    if (out && is_on("corrupt")) out[9] ^= 1;
    if (out && len == 64 && is_on("no-pss-sha512")) return CKR_VENDOR_DEFINED;
    if (out && once("fail-and-lose-sessions")) {
        lose_sessions(session);
        return CKR_FUNCTION_FAILED;
    }
    return result;
}

Word C_GetFunctionList(struct List **list) {
    Word (*get)(struct List **) = dlsym(dlopen(REAL, RTLD_NOW), "C_GetFunctionList");
    get(&real);
    own = *real;
    own.at[INITIALIZE] = initialize;
    own.at[GET_SLOT_LIST] = get_slot_list;
    own.at[GET_TOKEN_INFO] = get_token_info;
    own.at[OPEN_SESSION] = open_session;
    own.at[GET_SESSION_INFO] = get_session_info;
    own.at[LOGIN] = login;
    own.at[SIGN_INIT] = sign_init;
    own.at[SIGN] = sign;
    *list = &own;
    return 0;
}
