"""`cmake --install`, into a prefix that is then moved."""

from cli.harness import BUILD

from .installed import (
    EXAMPLE_SOURCE,
    FIND_SIMULATOR,
    PATH,
    STEPS,
    Installed,
    environment_with,
)

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(job C)
find_package(wattshed 0.1 REQUIRED)
add_executable(job ${SOURCE})
target_link_libraries(job wattshed::wattshed ${CUDA})
"""


class Prefix(Installed):
    def setUp(self):
        super().setUp()
        self.call("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        self.prefix = (self.folder / "first").rename(self.folder / "moved prefix")
        self.private = (self.prefix / "bin/wattshed").resolve().parent
        self.libdir = self.private.parent

    def test_it_holds_what_users_need_and_hides_the_stand_ins(self):
        def names(pattern):
            return {path.name for path in self.prefix.glob(pattern)}

        self.assertEqual(names("*bin/*"), {"wattshed", "wattshedd"})
        self.assertEqual(names("lib*/*.so*"), {"libwattshed.so", "libwattshed.so.1"})
        self.assertEqual(names("lib*/wattshed/python/*"), {"wattshed"})
        self.assertEqual(names("lib*/wattshed/python/wattshed/_boot/*"), {"sitecustomize.py"})
        self.assertEqual(names("**/*example*") | names("**/*test*") | names("**/*.a"), set())
        self.assert_library_keeps_to_itself(self.libdir / "libwattshed.so", "libjansson", "libz")
        self.assert_has_manuals(self.prefix / "share")

    def test_jobs_that_are_built_against_it_save_energy(self):
        cuda = self.private / "sim/libcuda.so.1"
        flags = "$(pkg-config --cflags --libs wattshed)"
        self.call(
            *("sh", "-c", f'eval cc -o by-pkg-config \\"\\$@\\" "{flags}"', "sh"),
            *(EXAMPLE_SOURCE, FIND_SIMULATOR, cuda, f"-Wl,-rpath,{self.libdir}"),
            env=environment_with(PKG_CONFIG_PATH=self.libdir / "pkgconfig"),
        )
        (self.folder / "CMakeLists.txt").write_text(PROJECT)
        self.call(
            *("cmake", "-B", "by-cmake", f"-DCMAKE_PREFIX_PATH={self.prefix}"),
            *(f"-DSOURCE={EXAMPLE_SOURCE}", f"-DCUDA={cuda}", f"-DCMAKE_C_FLAGS={FIND_SIMULATOR}"),
        )
        self.call("cmake", "--build", "by-cmake")

        sandbox = self.sandbox(path=f"{self.prefix}/bin:{PATH}")
        with_binding = (*sandbox, "--setenv", "PYTHONPATH", self.private / "python")
        python = self.make_venv() / "python"
        self.call(*with_binding, python, "-c", "import wattshed; wattshed.Steering([1, 2], 100)")
        self.assert_saves(
            self.start_job("pkg-config", sandbox, "./by-pkg-config", STEPS),
            self.start_job("cmake", sandbox, "by-cmake/job", STEPS),
            self.start_python_job(with_binding, python, "marked_job.py"),
        )
