<mujoco>
  <worldbody>
    <body name="goal" mocap="true">
      <geom type="sphere" size="0.03" rgba="0.25 0.75 0.35 1"/>
    </body>
  </worldbody>
</mujoco>
