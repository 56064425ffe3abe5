"""pip from a git URL, which builds the last commit against the system's libraries."""

from cli.harness import ROOT

from .installed import PATH, Installed, environment_with

URL = f"git+{ROOT.as_uri()}"


class Git(Installed):
    def test_a_job_saves_energy(self):
        bin_folder = self.make_venv()
        self.pip_install(bin_folder, "--config-settings=cmake.build-type=None", URL)
        sandbox = self.sandbox(path=f"{bin_folder}:{PATH}")
        self.assert_saves(self.start_python_job(sandbox, "python", "marked_job.py"))

    def test_the_build_names_all_the_packages_that_it_lacks(self):
        env = environment_with(PKG_CONFIG_LIBDIR=self.folder)
        stderr = self.call("cmake", "-S", ROOT, "-B", "build", env=env, status=1).stderr
        self.assertRegex(stderr, "apt-get install libjansson-dev .* libcurl4-openssl-dev")
