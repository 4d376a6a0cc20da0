"""The spinner of a robot's nodes, on real topics, timers and services."""

import time

import pytest

pytestmark = pytest.mark.ros


@pytest.fixture
def node():
    from ddpg_nav.ros.node import open_node

    with open_node("spun", local=True, logs=False, namespace=f"/n{time.monotonic_ns()}") as node:
        yield node


def spin_until(node, done):
    from ddpg_nav.ros.robot.spinner import Spinner

    spinner, deadline_s = Spinner(node), time.monotonic() + 60
    while not done():
        assert time.monotonic() < deadline_s
        spinner.spin_once(0.05)


def test_each_queued_message_is_heard_once_and_in_order(node):
    from std_msgs.msg import Int32

    heard = []
    node.create_subscription(Int32, "numbers", lambda message: heard.append(message.data), 100)
    publisher = node.create_publisher(Int32, "numbers", 100)
    spin_until(node, publisher.get_subscription_count)
    for number in range(100):
        publisher.publish(Int32(data=number))
    spin_until(node, lambda: 99 in heard)
    assert heard == list(range(100))


def test_a_topic_that_never_falls_silent_starves_no_timer_service_or_coroutine(node):
    from rclpy.task import Future
    from std_msgs.msg import Empty
    from std_srvs.srv import Trigger

    echo = node.create_publisher(Empty, "echo", 10)
    node.create_subscription(Empty, "echo", echo.publish, 10)
    spin_until(node, echo.get_subscription_count)
    echo.publish(Empty())
    node.create_service(Trigger, "ask", lambda _, reply: Trigger.Response(message="answered"))
    client, ticked = node.create_client(Trigger, "ask"), Future(executor=node.executor)
    spin_until(node, client.service_is_ready)
    node.create_timer(0.1, lambda: ticked.done() or ticked.set_result("ticked"))

    async def ask():
        return await ticked, (await client.call_async(Trigger.Request())).message

    task = node.executor.create_task(ask)
    spin_until(node, task.done)
    assert task.result() == ("ticked", "answered")


def test_an_error_in_a_callback_is_raised(node):
    node.create_timer(0.01, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        spin_until(node, lambda: False)
