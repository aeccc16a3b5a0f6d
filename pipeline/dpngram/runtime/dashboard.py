"""The dashboard of a local cluster, restricted to pages that show only progress and resource usage.

The dashboard has no authentication, so routes and pages are allowlisted. Among those excluded, Dask's proxy
forwards requests, its hardware page runs benchmarks on the workers, and its info, log, exception and profile
pages show paths and lines of source files.
"""

from functools import cached_property
from typing import Any, cast

from distributed import Scheduler
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.web import Application, RedirectHandler

HTTP_ROUTES_CONFIG = {
    "distributed.scheduler.http.routes": ["distributed.http.statics"],  # Dask's own styles, scripts and icons
    "distributed.worker.http.routes": [],
}
PAGES = ("status", "workers", "tasks", "system", "groups", "gpu")
PLOTS = ("individual-compute-time-per-key", "individual-fine-performance-metrics")


class LazyDashboard:
    """A Tornado router that builds the dashboard on its first request, since Bokeh takes over a second to import."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def find_handler(self, request: HTTPServerRequest, **arguments: Any) -> Any:
        return self.application.find_handler(request, **arguments)

    @cached_property
    def application(self) -> Any:
        from distributed.dashboard.core import BokehApplication
        from distributed.dashboard.scheduler import applications, template_variables

        defaults = template_variables(self.scheduler)
        navigation = {
            "pages": [page for page in defaults["pages"] if page in PAGES],
            "plots": [plot for plot in defaults["plots"] if plot["url"] in PLOTS],
        }
        documents = {f"/{name}": applications[f"/{name}"] for name in PAGES + PLOTS}
        application = BokehApplication(documents, self.scheduler, template_variables=navigation)
        application.add_handlers(".*", [("/", RedirectHandler, {"url": "status"})])
        application.initialize(IOLoop.current())
        application.start()
        return application


async def serve_dashboard(scheduler: Scheduler) -> None:
    """Add `PAGES` and `PLOTS` to the HTTP server of `scheduler`, which was started with `dashboard=False`."""
    scheduler.http_application.add_application(cast(Application, LazyDashboard(scheduler)))


async def stop_http_server(scheduler: Scheduler) -> None:
    """Close the HTTP port of `scheduler`, which Dask opens even with `dashboard=False`."""
    scheduler.http_server.stop()
