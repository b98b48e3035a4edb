<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint armature="0.02" damping="0.1" axis="0 1 0"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/>
    <position kp="40" kv="1" forcerange="-24 24"/>
    <default class="hip"><joint axis="1 0 0" range="-0.8 0.8"/><geom size="0.04" mass="0.6"/><position ctrlrange="-0.2 0.2"/></default>
    <default class="thigh"><joint range="-0.6 2.4"/><geom fromto="0 0 0 0 0 -0.21" size="0.022" mass="0.9"/><position ctrlrange="0.3 1.3"/></default>
    <default class="knee"><joint range="-2.7 -0.7"/><geom fromto="0 0 0 0 0 -0.21" size="0.013" mass="0.15"/><position ctrlrange="-2 -1"/></default>
    <default class="foot"><geom type="sphere" pos="0 0 -0.21" size="0.023" mass="0.05" contype="1" rgba="0.1 0.1 0.1 1"/></default>
  </default>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.75 0.82 0.9" rgb2="0.95 0.95 0.95" width="64" height="64"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.8 0.8 0.78" rgb2="0.66 0.67 0.66" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="2 2" texuniform="true"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 3" dir="0.2 0.3 -1"/>
    <geom name="floor" type="plane" size="40 40 1" material="tiles" rgba="1 1 1 1" conaffinity="1"/>
    <body name="trunk" pos="0 0 0.335">
      <freejoint name="trunk"/>
      <camera name="track" mode="trackcom" pos="0 -1.5 0.4" xyaxes="1 0 0 0 0.3 1"/>
      <geom name="trunk" type="box" size="0.2 0.07 0.055" mass="5.2" contype="1" rgba="0.85 0.55 0.15 1"/>
      <body name="front_left_hip" pos="0.19 0.05 0">
        <joint name="front_left_hip" class="hip"/><geom class="hip" fromto="0 0 0 0 0.07 0"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_thigh" class="thigh"/><geom class="thigh"/>
          <body name="front_left_knee" pos="0 0 -0.21">
            <joint name="front_left_knee" class="knee"/><geom class="knee"/><geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.19 -0.05 0">
        <joint name="front_right_hip" class="hip"/><geom class="hip" fromto="0 0 0 0 -0.07 0"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_thigh" class="thigh"/><geom class="thigh"/>
          <body name="front_right_knee" pos="0 0 -0.21">
            <joint name="front_right_knee" class="knee"/><geom class="knee"/><geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="hind_left_hip" pos="-0.19 0.05 0">
        <joint name="hind_left_hip" class="hip"/><geom class="hip" fromto="0 0 0 0 0.07 0"/>
        <body name="hind_left_thigh" pos="0 0.08 0">
          <joint name="hind_left_thigh" class="thigh"/><geom class="thigh"/>
          <body name="hind_left_knee" pos="0 0 -0.21">
            <joint name="hind_left_knee" class="knee"/><geom class="knee"/><geom name="hind_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="hind_right_hip" pos="-0.19 -0.05 0">
        <joint name="hind_right_hip" class="hip"/><geom class="hip" fromto="0 0 0 0 -0.07 0"/>
        <body name="hind_right_thigh" pos="0 -0.08 0">
          <joint name="hind_right_thigh" class="thigh"/><geom class="thigh"/>
          <body name="hind_right_knee" pos="0 0 -0.21">
            <joint name="hind_right_knee" class="knee"/><geom class="knee"/><geom name="hind_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="front_left_hip" joint="front_left_hip" class="hip"/>
    <position name="front_left_thigh" joint="front_left_thigh" class="thigh"/>
    <position name="front_left_knee" joint="front_left_knee" class="knee"/>
    <position name="front_right_hip" joint="front_right_hip" class="hip"/>
    <position name="front_right_thigh" joint="front_right_thigh" class="thigh"/>
    <position name="front_right_knee" joint="front_right_knee" class="knee"/>
    <position name="hind_left_hip" joint="hind_left_hip" class="hip"/>
    <position name="hind_left_thigh" joint="hind_left_thigh" class="thigh"/>
    <position name="hind_left_knee" joint="hind_left_knee" class="knee"/>
    <position name="hind_right_hip" joint="hind_right_hip" class="hip"/>
    <position name="hind_right_thigh" joint="hind_right_thigh" class="thigh"/>
    <position name="hind_right_knee" joint="hind_right_knee" class="knee"/>
  </actuator>
  <keyframe>
    <key name="standing" qpos="0 0 0.335 1 0 0 0 0 0.8 -1.5 0 0.8 -1.5 0 0.8 -1.5 0 0.8 -1.5"/>
  </keyframe>
</mujoco>
