"""What the other blender_ scripts run inside Blender. It uses the importers as their menu entries do."""

import json
import math
import sys
from pathlib import Path

import bpy
import numpy
from io_anim_bvh import import_bvh
from mathutils import Vector

# Debian 12 runs Blender 3.4 on a numpy and a Python that have dropped a name and a file mode which its importers use.
numpy.bool = bool
import_bvh.open = lambda path, _: Path(path).open()  # noqa: SIM115


def new_scene(fps: int) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.context.scene.render.fps = fps


def go_to(frame: float) -> None:
    bpy.context.scene.frame_set(int(frame), subframe=frame % 1)


def measured(job: dict) -> dict:
    """Frames are counted as the importer made them, from the first key."""
    first, last = (pick(end for action in bpy.data.actions for end in action.frame_range) for pick in (min, max))
    joints = {armature.name: [] for armature in bpy.data.objects if armature.type == "ARMATURE"}
    for time_s in job["times_s"]:
        go_to(first + time_s * job["fps"])
        for name, positions in joints.items():
            armature = bpy.data.objects[name]
            bones = {bone.name.rpartition(":")[2]: bone for bone in armature.pose.bones}
            positions.append([list(armature.matrix_world @ bones[bone].head) for bone in job["bones"]])
    return {"duration_s": (last - first) / job["fps"], "joints": joints}


def check(job: dict) -> None:
    folder, found = Path(job["folder"]), {}
    found["glb"] = measured(job)
    new_scene(job["fps"])
    for path in folder.glob("*.bvh"):
        bpy.ops.import_anim.bvh(filepath=str(path), use_fps_scale=True)
    found["bvh"] = measured(job)
    (folder / "blender.json").write_text(json.dumps(found))


def character(job: dict) -> None:
    """Where the named bones or objects are at each time, and a picture of each view through the GLB's camera."""
    armatures = [each for each in bpy.data.objects if each.type == "ARMATURE"]
    bones = {bone.name: (armature, bone) for armature in armatures for bone in armature.pose.bones}

    def place(name: str) -> list[float]:
        if name not in bones:
            return list(bpy.data.objects[name].matrix_world.translation)
        armature, bone = bones[name]
        return list(armature.matrix_world @ bone.head)

    places = []
    for time_s in job["times_s"]:
        go_to(time_s * job["fps"])
        places.append([place(name) for name in job["bones"]])
    Path(job["folder"], "blender.json").write_text(json.dumps(places))
    scene = lit_scene()
    scene.camera = next(each for each in bpy.data.objects if each.type == "CAMERA")
    scene.render.resolution_x, scene.render.resolution_y = job["size_px"]
    floor_grid(job["floor"])
    for n, time_s in enumerate(job["views_s"]):
        go_to(time_s * job["fps"])
        shoot(job, f"through_{n}")


def lit_scene() -> bpy.types.Scene:
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.render.film_transparent = True
    scene.render.use_persistent_data = True
    scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.use_denoising = 8, 1, False
    scene.view_settings.view_transform = "Standard"
    scene.world = bpy.data.worlds.new("sky")
    scene.world.color = (0.5, 0.5, 0.5)
    bpy.ops.object.light_add(type="SUN", rotation=(0.6, 0, 0.8))
    bpy.context.object.data.energy = 2
    return scene


def render(job: dict) -> None:
    """Each view through the GLB's own camera, from the side with no perspective, and from above."""
    scene = lit_scene()
    cameras = {each.data.name: each for each in bpy.data.objects if each.type == "CAMERA"}
    bpy.ops.object.camera_add()
    observer = bpy.context.object
    observer.data.type = "ORTHO"
    floor_grid(job["floor"])
    path = tube(job["camera_path"], 0.015, (1, 0.1, 0.05))
    bpy.ops.mesh.primitive_cone_add(vertices=4, radius1=0.2, depth=0.35, rotation=(0, 0, math.pi / 4))
    marker = bpy.context.object
    marker.data.materials.append(path.data.materials[0])
    for n, view in enumerate(job["views"]):
        go_to(view["time_s"] * job["fps"])
        scene.render.resolution_x, scene.render.resolution_y = view["size_px"]
        marker.parent = scene.camera = cameras[view["camera"]]
        marker.hide_render = path.hide_render = True
        shoot(job, f"through_{n}")
        marker.hide_render = path.hide_render = False
        scene.camera = observer
        for name, (centre, width_m, rotation) in view["observers"].items():
            observer.rotation_euler = rotation
            observer.location = Vector(centre) + observer.rotation_euler.to_matrix() @ Vector((0, 0, 50))
            observer.data.ortho_scale = width_m
            shoot(job, f"{name}_{n}")


def shoot(job: dict, name: str) -> None:
    bpy.context.scene.render.filepath = str(Path(job["folder"], f"{name}.png"))
    bpy.ops.render.render(write_still=True)


def floor_grid(bounds: list[int]) -> None:
    """Lines a metre apart, which hide nobody who sinks."""
    x0, y0, x1, y1 = bounds
    lines = [[(x, y0, 0), (x, y1, 0)] for x in range(x0, x1 + 1)]
    lines += [[(x0, y, 0), (x1, y, 0)] for y in range(y0, y1 + 1)]
    tube(lines, 0.008, (0.9, 0.9, 0.9))


def tube(lines: list, radius_m: float, colour: tuple) -> bpy.types.Object:
    curve = bpy.data.curves.new("lines", "CURVE")
    curve.dimensions, curve.bevel_depth = "3D", radius_m
    for line in lines:
        spline = curve.splines.new("POLY")
        spline.points.add(len(line) - 1)
        for point, place in zip(spline.points, line, strict=True):
            point.co = (*place, 1)
    curve.materials.append(bpy.data.materials.new("lines"))
    curve.materials[0].diffuse_color = (*colour, 1)
    bpy.context.collection.objects.link(lines_object := bpy.data.objects.new("lines", curve))
    return lines_object


def main(job: dict) -> None:
    job["fps"] = round(job["fps"])  # At any other rate, the importers of Blender 3.4 get the times wrong.
    new_scene(job["fps"])
    bpy.ops.import_scene.gltf(filepath=str(Path(job["folder"], "motion.glb")))
    {"check": check, "character": character, "render": render}[job["task"]](job)


main(json.loads(Path(sys.argv[-1]).read_text()))
