/* The process launcher, with real child processes. */
#include "common/base/memory.h"
#include "common/process/event_loop.h"
#include "common/process/spawn.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"

static int wait_for_status(pid_t pid)
{
    int status = -1;
    assert_true(pid > 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

TEST(test_missing_program_is_an_error_that_names_it)
{
    struct error err;
    const struct spawn_options options = {.argv = (const char *[]){"/nonexistent/program", nullptr}};
    assert_int_equal(spawn_start_process(&options, &err), -1);
    assert_string_equal(err.message, "cannot start /nonexistent/program: No such file or directory");
    assert_int_equal(waitpid(-1, nullptr, WNOHANG), -1); /* No zombie remains. */
}

/* The pipe's descriptors are among the child's first eight, so installing one descriptor could overwrite another. */
TEST(test_child_receives_its_descriptors_and_directory)
{
    int output_pipe[2], fds[SPAWN_MAX_FD_COUNT];
    assert_int_equal(pipe2(output_pipe, O_CLOEXEC), 0);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = i == 7 ? output_pipe[1] : SPAWN_DEV_NULL;
    const struct spawn_options options = {.argv = (const char *[]){"sh", "-c", "echo discarded; pwd >&7", nullptr},
                                          .fds = fds,
                                          .fd_count = COUNT_OF(fds),
                                          .directory = "/usr"};
    assert_int_equal(wait_for_status(spawn_start_process(&options, &(struct error){})), 0);
    close(output_pipe[1]);

    char output[32] = "";
    assert_int_equal(read(output_pipe[0], output, sizeof output - 1), strlen("/usr\n"));
    assert_string_equal(output, "/usr\n");
    close(output_pipe[0]);
}

TEST(test_child_joins_the_requested_group_with_default_signal_handling)
{
    signal(SIGTERM, SIG_IGN);
    const enum spawn_group groups[] = {SPAWN_PARENT_GROUP, SPAWN_NEW_GROUP, SPAWN_NEW_SESSION};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        const struct spawn_options options = {.argv = (const char *[]){"sleep", "10", nullptr}, .group = groups[i]};
        pid_t pid = spawn_start_process(&options, &(struct error){});
        assert_true(pid > 0);
        assert_int_equal(getpgid(pid), groups[i] == SPAWN_PARENT_GROUP ? getpgid(0) : pid);
        assert_int_equal(getsid(pid), groups[i] == SPAWN_NEW_SESSION ? pid : getsid(0));
        kill(pid, SIGTERM);
        assert_int_equal(WTERMSIG(wait_for_status(pid)), SIGTERM);
    }
    signal(SIGTERM, SIG_DFL);
}

TEST(test_child_receives_the_parent_death_signal)
{
    /* As a subreaper, this process inherits the orphaned grandchild and can read its status. */
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    pid_t parent = fork();
    if (parent == 0) {
        const struct spawn_options options = {.argv = (const char *[]){"sleep", "10", nullptr},
                                              .parent_death_signal = SIGUSR1};
        _exit(spawn_start_process(&options, &(struct error){}) > 0 ? 0 : 1);
    }
    assert_int_equal(wait_for_status(parent), 0);
    int status = 0;
    assert_true(wait(&status) > 0);
    assert_int_equal(WTERMSIG(status), SIGUSR1);
}

struct exit_result {
    int call_count, exit_status, signal_number;
};

static void on_process_exit(void *owner, int exit_status, int signal_number)
{
    struct exit_result *result = owner;
    *result = (struct exit_result){result->call_count + 1, exit_status, signal_number};
}

TEST(test_each_watched_process_reports_its_own_exit_once)
{
    const char *const scripts[] = {"exit 3", "kill -KILL $$", "sleep 0.05"};
    const struct exit_result expected[] = {{1, 3, 0}, {1, 0, SIGKILL}, {1, 0, 0}};
    struct exit_result results[COUNT_OF(scripts)] = {};
    struct watched_process processes[COUNT_OF(scripts)];
    uv_loop_t loop;
    assert_int_equal(uv_loop_init(&loop), 0);
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        const struct spawn_options options = {.argv = (const char *[]){"sh", "-c", scripts[i], nullptr}};
        assert_true(spawn_start_watched_process(&processes[i], &loop, &options, on_process_exit, &results[i],
                                                &(struct error){}));
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_memory_equal(results, expected, sizeof expected);
    event_loop_close(&loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_missing_program_is_an_error_that_names_it),
        cmocka_unit_test(test_child_receives_its_descriptors_and_directory),
        cmocka_unit_test(test_child_joins_the_requested_group_with_default_signal_handling),
        cmocka_unit_test(test_child_receives_the_parent_death_signal),
        cmocka_unit_test(test_each_watched_process_reports_its_own_exit_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
